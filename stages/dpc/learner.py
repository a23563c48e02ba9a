"""Train the learner's prompts P. PromptKD distils a student for the source and for each target."""

from functools import partial

from ddp.base.errors import DDPError
from ddp.methods.dpc.tuning import distil, tune
from stages.dpc import layout
from stages.dpc.session import Session


def main(seed: str) -> None:
    session = Session()
    config = session.config
    schedule = config.learner_schedule
    if not config.kind.distils:
        shots = layout.read_shots(layout.shots(seed))
        work = partial(tune, config.kind, session.backbone, shots.classes, shots.train, config)
        session.train("learner", seed, schedule, work)
        return
    if schedule.batch_size < 2:
        raise DDPError("learner.batch_size should be at least 2 for PromptKD, whose projector has a BatchNorm.")
    for number, pool in enumerate(layout.read_pools()):
        work = partial(distil, session.backbone, session.teacher(seed), pool, config)
        session.train("learner", seed, schedule, work, number)
