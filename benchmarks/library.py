"""Commands, searches and the page on large libraries that are made from a small one, with made-up features.

python -m benchmarks.library PHOTOGRAPHS SCRATCH [--counts 500 100000] [--against CHECKOUT]

CHECKOUT holds another version of ddp. It gets the same libraries, and a store of its own with the same features.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.review import Client, serve
from benchmarks.scaling import measure
from ddp.base.errors import reporting

CLASSES = (
    "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, dining table, dog, horse, motorbike, person, "
    "potted plant, sheep, sofa, train, television"
)
QUERIES = ("a red bicycle", "a giraffe", "spoon", "snow on a roof", "person", "a unicorn")
REPEATS = 3

# Each runs in a process of its own, since a command's peak memory counts from that of the process that starts it.
ENLARGE = """
import sys, pathlib, ddp, benchmarks.large
photographs, folder, count, store = sys.argv[1:]
benchmarks.large.enlarge(ddp.index(photographs), pathlib.Path(folder), int(count), pathlib.Path(store))
"""
TEACH = """
import sys, ddp
folder, model, classes = sys.argv[1:]
tagger, library = ddp.create("siglip2-b"), ddp.index(folder)
for name in classes.split(", "):
    tagger.teach(name, library=library)
tagger.save(model)
"""
SEARCH = """
import json, sys, time, ddp
library, seconds = ddp.index(sys.argv[1]), []
for text in sys.argv[2:]:
    start = time.perf_counter()
    ddp.search(library, text)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds[1:]))
"""


def run_python(program: str, *arguments: object) -> str:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def use_page(client: Client) -> None:
    client.wait_until_read("The page, until it has the tags of 20 classes")
    for text in QUERIES:
        with client.timing("A search on the page"):
            client("grid", view="search", text=text)


def measure_version(folder: Path, model: Path, with_page: bool) -> dict[str, tuple[float, float]]:
    """Seconds and gigabytes, for the ddp in the working folder."""
    figures = {"The first `index`, which finds all features in the store": measure("index", folder)}
    if not model.exists():
        run_python(TEACH, folder, model, CLASSES)
    commands: dict[str, list[str | Path]] = {
        "`index`, with nothing changed": ["index", folder],
        "`search`": ["search", folder, QUERIES[0]],
        "`predict`, with 20 classes": ["predict", model, folder],
    }
    for title, command in commands.items():
        seconds, memory = zip(*(measure(*command) for _ in range(REPEATS)), strict=True)
        figures[title] = statistics.median(seconds), max(memory)
    figures["A further search from Python"] = statistics.median(json.loads(run_python(SEARCH, folder, *QUERIES))), 0
    if with_page:
        with tempfile.TemporaryDirectory() as home, serve(Path(home, "model"), folder) as client:
            client.wait_until_read("The page, until it has read the folder")
            figures |= {title: (own[0], client.peak_memory) for title, own in client.seconds.items()}
        with serve(model, folder) as client:
            use_page(client)
            figures |= {title: (statistics.median(own), client.peak_memory) for title, own in client.seconds.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("scratch", type=Path, help="where the libraries, the stores and the models are made, and kept")
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 100_000])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--no-page", action="store_true")
    arguments = parser.parse_args()
    scratch = arguments.scratch.resolve()
    for count in arguments.counts:
        run_python(ENLARGE, arguments.photographs, scratch / str(count), count, scratch / "this")
    versions = {"this": Path.cwd()} | ({"other": arguments.against.resolve()} if arguments.against else {})
    if arguments.against and not (scratch / "other").exists():
        shutil.copytree(scratch / "this", scratch / "other", copy_function=os.link)
    print("| Version | Photographs | Work | Seconds | Peak GB |\n|---|--:|---|--:|--:|")
    for version, checkout in versions.items():
        os.chdir(checkout)
        os.environ |= {"DDP_CACHE": str(scratch / version), "PYTHONPATH": str(checkout)}
        for count in arguments.counts:
            figures = measure_version(scratch / str(count), scratch / f"{version}.safetensors", not arguments.no_page)
            for title, (seconds, memory) in figures.items():
                print(
                    f"| {version} | {count:,} | {title} | {seconds:.2f} | {f'{memory:.1f}' if memory else ''} |",
                    flush=True,
                )


if __name__ == "__main__":
    with reporting():
        main()
