"""Train PromptKD's teacher, which is PromptSRC on a larger backbone. For other learners the folder stays empty."""

import sys
from functools import partial

from ddp.base.errors import reporting
from stages.dpc import layout


def main(seed: int) -> None:
    config = layout.read_config()
    layout.trained("teacher", seed).mkdir(parents=True, exist_ok=True)
    if config.learner.name == "promptkd":
        from ddp.methods.dpc.tuning import tune
        from stages.dpc.session import Session

        session, shots = Session(), layout.read_shots(seed)
        work = partial(tune, "promptsrc", session.text_backbone, shots.classes, shots.train, config)
        session.train("teacher", seed, config.teacher_schedule, work)


if __name__ == "__main__":
    with reporting():
        main(int(sys.argv[1]))
