"""Cache the gate's scores after each task."""

from ddp.base.arrays import read_arrays
from ddp.methods.gate.config import GateConfig
from ddp.methods.gate.scores import gates_of
from ddp.methods.task import Scorer
from stages import layout
from stages.launch import launch
from stages.scores import write_scores
from stages.session import Session


def main() -> None:
    session = Session()
    config = layout.read_section("gate", GateConfig)

    def scorers(task: str) -> dict[str, Scorer]:
        gates = gates_of(read_arrays(layout.statistics(task))[0], config)
        return {"scores" if name == "gate" else name: gate.to(session.runtime.device) for name, gate in gates.items()}

    layout.GATE.mkdir(exist_ok=True)
    if config.enabled:
        write_scores(session, {task: scorers(task) for task in layout.read_split().tasks}, layout.GATE)
    if session.runtime.leads:
        session.record("gate")


if __name__ == "__main__":
    launch(main)
