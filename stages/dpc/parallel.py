"""Clone the learner's prompts, and train the clone P′ on hard negatives."""

import sys
from functools import partial
from pathlib import Path

from ddp.base.errors import reporting
from ddp.data.images import check_images
from ddp.methods.dpc.parallel import train_parallel
from ddp.methods.dpc.tuning import Tuned
from stages.dpc import layout
from stages.dpc.session import Session


def main(seed: int) -> None:
    session, shots = Session(), layout.read_shots(seed)
    config, names, negatives = session.config, shots.classes, shots.train
    if config.parallel.negatives == "all":
        print("Negatives come from the whole training split, so this run is no longer few-shot.")
        negatives = [example for example in layout.read_pools()[0].train if example[1] < len(names)]
        check_images([Path(path) for path, _ in negatives])
    tuned, teacher = (
        Tuned(session.backbone, session.parameters("learner", seed)),
        session.teacher(seed) if session.distils else None,
    )
    work = partial(train_parallel, tuned, teacher, names, shots.train, negatives, config)
    session.train("parallel", seed, config.parallel_schedule(len(names)), work)


if __name__ == "__main__":
    with reporting():
        main(int(sys.argv[1]))
