"""Add one task's images to the background statistics. No `gate` setting affects them.

The prompts' start is an output of its own, and empty unless they use it. So they do not depend on the gate otherwise.
"""

from ddp.base.arrays import read_arrays, write_arrays
from ddp.methods.gate.statistics import Statistics
from ddp.methods.task import add_task
from stages import layout
from stages.launch import launch
from stages.session import Session


def main(name: str, previous: str) -> None:
    session = Session()
    earlier, _ = read_arrays(layout.statistics(previous))
    method = Statistics(offers_start=session.train.start == "prototype")
    learned = add_task({"gate": earlier}, session.task(name), {"gate": method})["gate"]
    if session.runtime.leads:
        write_arrays(layout.statistics(name), learned.state)
        write_arrays(layout.start(name), {} if learned.start is None else {"start": learned.start})
        session.record("statistics", name)


if __name__ == "__main__":
    launch(main)
