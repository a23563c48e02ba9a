"""Train PromptKD's teacher, which is PromptSRC on a larger backbone. For other learners the folder stays empty."""

from functools import partial

from ddp.methods.dpc.config import TEACHER
from stages.dpc import layout


def main(seed: str) -> None:
    config = layout.read_config()
    layout.trained("teacher", seed).mkdir(parents=True, exist_ok=True)
    if config.kind.distils:
        from ddp.methods.dpc.tuning import tune
        from stages.dpc.session import Session

        session = Session()
        shots = layout.read_shots(layout.shots(seed))
        work = partial(tune, TEACHER, session.text_backbone, shots.classes, shots.train, config)
        session.train("teacher", seed, config.teacher_schedule, work)
