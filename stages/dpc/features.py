"""Cache the test images' features: zero-shot and, where prompts reach the images, at each weight of the grid."""

from ddp.base.arrays import write_arrays
from stages.dpc import layout
from stages.dpc.session import Session


def main(seed: str) -> None:
    session = Session()
    for number, scorer in enumerate(session.scorers(seed, cached=False).values()):
        for weight in (None, 0.0, *session.config.collaboration.grid):
            scorer.images(weight)
        write_arrays(layout.features(seed, number), scorer.cache)
