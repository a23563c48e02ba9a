"""Add one task's images to the background statistics. No `gate` setting affects them.

The prompts' start is an output of its own, and empty unless they use it. So they do not depend on the gate otherwise.
"""

from ddp.base.arrays import read_arrays, write_arrays
from ddp.experiments import layout
from ddp.methods.gate.detectors import compute_start
from ddp.methods.gate.statistics import add_statistics
from ddp.sections import TrainConfig
from stages.session import Session


def main(name: str, previous: str) -> None:
    session = Session(training=True)
    task = session.open_task(name)
    statistics = {}
    start = {}
    if layout.read_plan("statistics")["needed"]:
        statistics = add_statistics(read_arrays(layout.locate("statistics", previous))[0], task)
    if statistics and layout.read_section("train", TrainConfig).start == "prototype":
        start["start"] = compute_start(statistics, len(task.classes))
    if session.runtime.leads:
        write_arrays(layout.locate("statistics", name), statistics)
        write_arrays(layout.locate("starts", name), start)
        session.record_environment("statistics", name)
