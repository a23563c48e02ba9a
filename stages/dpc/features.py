"""Cache the test images' features: zero-shot and, where prompts reach the images, at each weight of the grid."""

import sys

from ddp.base.arrays import write_arrays
from ddp.base.errors import reporting
from stages.dpc import layout
from stages.dpc.session import Session


def main(seed: int) -> None:
    session = Session()
    for number, judge in enumerate(session.judges(seed, cached=False).values()):
        for weight in (None, 0.0, *session.config.collaboration.grid):
            judge.images(weight)
        write_arrays(layout.features(seed, number), judge.cache)


if __name__ == "__main__":
    with reporting():
        main(int(sys.argv[1]))
