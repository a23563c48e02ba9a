"""Add one task's images to the background statistics. No `gate` setting affects them."""

from ddp.base.arrays import read_arrays, write_arrays
from ddp.methods.gate.statistics import add_task
from stages import layout
from stages.launch import launch
from stages.session import Session


def main(name: str, previous: str) -> None:
    session = Session()
    earlier, _ = read_arrays(layout.statistics(previous))
    encoder = session.encoder
    sums = add_task(earlier, session.task(name), encoder.unprompted, encoder.tower.output_width, session.runtime)
    if session.runtime.leads:
        write_arrays(layout.statistics(name), sums)


if __name__ == "__main__":
    launch(main)
