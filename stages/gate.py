"""Cache the gate's scores after each task."""

from ddp.base.arrays import read_arrays
from ddp.experiments import layout
from ddp.methods.gate.detectors import build_gates
from ddp.methods.task import Scorer
from ddp.sections import GateConfig
from stages.session import Session, write_scores


def main() -> None:
    session = Session()
    config = layout.read_section("gate", GateConfig)

    def scorers(task: str) -> dict[str, Scorer]:
        gates = build_gates(read_arrays(layout.locate("statistics", task))[0], config)
        return {"scores" if name == "gate" else name: gate.to(session.runtime.device) for name, gate in gates.items()}

    if session.runtime.leads:
        layout.clear_folder(layout.GATE)
    if config.enabled:
        write_scores(session, {task: scorers(task) for task in session.split.tasks}, layout.GATE)
    session.record_environment("gate")
