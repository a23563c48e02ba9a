"""Cache the gate's scores after each task."""

from ddp.base.arrays import read_arrays
from ddp.methods.gate.config import GateConfig
from ddp.methods.gate.scores import Gate
from ddp.methods.task import Scorer
from stages import layout
from stages.launch import launch
from stages.scores import write_scores
from stages.session import Session


def main() -> None:
    session = Session()
    config = layout.read_section("gate", GateConfig)

    def scorer(task: str) -> Scorer:
        gate = Gate(read_arrays(layout.statistics(task))[0], config).to(session.runtime.device)
        return lambda features: gate(features.tokens)

    layout.GATE.mkdir(exist_ok=True)
    if config.enabled:
        write_scores(session, {task: scorer(task) for task in layout.read_split().tasks}, layout.GATE)
    if session.runtime.leads:
        session.record("gate")


if __name__ == "__main__":
    launch(main)
