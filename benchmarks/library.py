"""Whole commands on a large, indexed library made from a small one, and on a tenth of it.

python -m benchmarks.library PHOTOGRAPHS SCRATCH [--count 100000]
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import ddp
from benchmarks.large import enlarge
from benchmarks.scaling import measure
from benchmarks.timing import hardware
from ddp.base.errors import reporting

CLASSES = (
    "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, dining table, dog, horse, motorbike, person, "
    "potted plant, sheep, sofa, train, television"
)
REPEATS = 3


def prepare(photographs: Path, folder: Path, count: int, model: Path) -> None:
    source = ddp.index(photographs)
    enlarge(source, folder, count)
    ddp.index(folder)
    if not model.exists():
        tagger = ddp.create(ddp.LIBRARY_BACKBONE)
        for name in CLASSES.split(", "):
            tagger.teach(name, library=source)
        tagger.save(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("scratch", type=Path, help="where the libraries and the model are made, and kept")
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    model = arguments.scratch / "model.safetensors"
    print(hardware(ddp.create().runtime))
    print("| Command | Photographs | Seconds | Peak GB |\n|---|--:|--:|--:|")
    for count in (arguments.count // 10, arguments.count):
        folder = arguments.scratch / str(count)
        # Apart, since a command's peak memory counts from that of the process that starts it.
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            apart.submit(prepare, arguments.photographs, folder, count, model).result()
        for command in (["index", folder], ["search", folder, "a red bicycle"], ["predict", model, folder]):
            seconds, memory = zip(*(measure(*command) for _ in range(REPEATS)), strict=True)
            print(f"| `{command[0]}` | {count:,} | {statistics.median(seconds):.1f} | {max(memory):.2f} |", flush=True)


if __name__ == "__main__":
    with reporting():
        main()
