"""Whole commands on a large, indexed library made from a small one, and on a tenth of it.

python -m benchmarks.library PHOTOGRAPHS SCRATCH [--count 100000]
"""

import argparse
import statistics
from pathlib import Path

import ddp
from benchmarks.large import enlarge
from benchmarks.scaling import measure
from benchmarks.timing import hardware
from ddp.base.errors import reporting
from ddp.tagger.library import Library

CLASSES = (
    "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, dining table, dog, horse, motorbike, person, "
    "potted plant, sheep, sofa, train, television"
)
REPEATS = 3


def teach(model: Path, library: Library) -> None:
    tagger = ddp.create(ddp.LIBRARY_BACKBONE)
    for name in CLASSES.split(", "):
        tagger.teach(name, library=library)
    tagger.save(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("scratch", type=Path, help="where the libraries and the model are made, and kept")
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    source = ddp.index(arguments.photographs)
    model = arguments.scratch / "model.safetensors"
    print(hardware(source.images.extractor.runtime))
    print("| Command | Photographs | Seconds | Peak GB |\n|---|--:|--:|--:|")
    for count in (arguments.count // 10, arguments.count):
        folder = arguments.scratch / str(count)
        enlarge(source, folder, count)
        ddp.index(folder)
        if not model.exists():
            teach(model, source)
        for command in (["index", folder], ["search", folder, "a red bicycle"], ["predict", model, folder]):
            seconds, memory = zip(*(measure(*command) for _ in range(REPEATS)), strict=True)
            print(f"| `{command[0]}` | {count:,} | {statistics.median(seconds):.1f} | {max(memory):.2f} |", flush=True)


if __name__ == "__main__":
    with reporting():
        main()
