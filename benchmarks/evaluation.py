"""The time and the memory of the stage `evaluate` on COCO's labels, with a task for each class and random scores.

python -m benchmarks.evaluation LABELS_FOLDER [METHODS]

The folder has class_names.txt, and train2014.txt and val2014.txt with an image and its classes' numbers on each line.
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ddp.base.files import write_bytes, write_json
from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.index import Index
from ddp.data.scenario import chain_tasks, split_tasks
from ddp.experiments import layout
from ddp.methods.prompts.similarities import save_similarities

ROOT = Path(__file__).parent.parent
PROGRAM = "import sys; sys.path.append(sys.argv[1]); from stages.evaluate import main; main(); "
PROGRAM += "print(open('/proc/self/status').read())"


def read_labels(file: Path, classes: list[str]) -> Dataset:
    lines = [line.split() for line in file.read_text().splitlines()]
    labels = np.zeros((len(lines), len(classes)), np.int8)
    for row, (_, *numbers) in enumerate(lines):
        labels[row, list(map(int, numbers))] = 1
    return Dataset([file.with_name(line[0]) for line in lines], classes, labels, "coco")


def write_outputs(folder: Path, methods: int) -> None:
    """Those of every stage before `evaluate`. All methods have the gate's scores."""
    classes = (folder / "class_names.txt").read_text().splitlines()
    files = folder / "train2014.txt", folder / "val2014.txt"
    train, held = (read_labels(file, classes).columns(sorted(classes)) for file in files)
    config = Config().updated({"data.path": str(folder), "scenario.increment": 1})
    config = config.updated({"scenario.tasks": chain_tasks(config.scenario, len(classes))})
    split = split_tasks(config.scenario, train, held)
    write_bytes(layout.PARAMS, json.dumps(config.model_dump(mode="json")).encode())
    write_bytes(layout.SPLIT, split.model_dump_json().encode())
    every = Dataset(train.paths + held.paths, train.classes, np.concatenate([train.labels, held.labels]))
    Index(every, len(train), [f"{row:064}" for row in range(len(every))]).save(layout.INDEX, layout.read_bases())
    write_json(layout.BACKBONE_SPEC, {})
    names = [f"method{number}" for number in range(methods)]
    write_json(layout.ABOUT, {name: {"title": name, "losses": {}, "environment": {}} for name in names})
    layout.GATE.mkdir()
    for name in names:
        (layout.METHODS / name).symlink_to(layout.GATE.absolute())
    scores = (held.labels + np.random.default_rng(0).normal(0, 0.3, held.labels.shape)).astype(np.float32)
    for task, seen in split.seen.items():
        similarities = np.stack([9 * scores[:, [seen - 1]], 0 * scores[:, :1]], -1)
        save_similarities(layout.locate("similarities", task), held.paths, split.tasks[task].classes, similarities)
        np.savez(layout.GATE / task, scores=scores[:, :seen])
        layout.write_losses(layout.locate("losses", task), [1.0])


def main(labels: str, methods: str = "4") -> None:
    folder = Path(labels).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_outputs(folder, int(methods))
        started = time.monotonic()
        printed = subprocess.check_output([sys.executable, "-c", PROGRAM, ROOT], text=True)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", printed)
    print(f"Four rules and {methods} methods: {time.monotonic() - started:.0f} s, and {int(peak) * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
