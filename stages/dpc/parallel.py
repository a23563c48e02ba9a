"""Clone the learner's prompts, and train the clone P′ on hard negatives."""

from functools import partial

from ddp.methods.dpc.parallel import train_parallel
from ddp.methods.dpc.tuning import Tuned
from stages.dpc import layout
from stages.dpc.session import Session


def main(seed: str) -> None:
    session = Session()
    config = session.config
    shots = layout.read_shots(layout.shots(seed))
    negatives = shots
    if config.parallel.negatives == "all":
        print("Negatives come from the whole training split, so this run is no longer few-shot.")
        negatives = layout.read_shots(layout.NEGATIVES)
    tuned = Tuned(session.backbone, session.parameters("learner", seed))
    teacher = session.teacher(seed) if config.kind.distils else None
    work = partial(train_parallel, tuned, teacher, shots.classes, shots.train, negatives.train, config)
    session.train("parallel", seed, config.parallel_schedule(len(shots.classes)), work)
