"""Train the learner's prompts P. PromptKD distils a student for the source and for each target."""

import sys
from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError, reporting
from ddp.data.images import check_images
from ddp.methods.dpc.tuning import distil, tune
from stages.dpc import layout
from stages.dpc.session import Session


def main(seed: int) -> None:
    session = Session()
    config, schedule = session.config, session.config.learner_schedule
    if not session.distils:
        shots = layout.read_shots(seed)
        session.train(
            "learner",
            seed,
            schedule,
            partial(tune, config.learner.name, session.backbone, shots.classes, shots.train, config),
        )
        return
    if schedule.batch_size < 2:
        raise DDPError("learner.batch_size should be at least 2 for PromptKD, whose projector has a BatchNorm.")
    pools = layout.read_pools()
    check_images([Path(path) for pool in pools for path, _ in pool.train])
    for number, pool in enumerate(pools):
        session.train(
            "learner", seed, schedule, partial(distil, session.backbone, session.teacher(seed), pool, config), number
        )


if __name__ == "__main__":
    with reporting():
        main(int(sys.argv[1]))
