"""Go on with one of the paper's runs in results/, and print the figures of the tasks that it has finished.

python -m benchmarks.paper results/RUN VOC_FOLDER [--precision bf16] [--no-run]

With prompts of their own, a task's classes need nothing from the earlier tasks but Adam's step count. So only the
similarities of the finished tasks are kept, and those are small enough for Git. Several processes may share a run.
"""

import argparse
import math
import subprocess
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.errors import DDPError, reporting
from ddp.base.files import write_json
from ddp.base.yaml_text import read_yaml
from ddp.cli.output import print_tasks
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.images import digest_image
from ddp.data.scenario import Split, split_tasks
from ddp.decide.experiment import Step
from ddp.experiments.progress import measure_tasks
from ddp.experiments.settings import derive_settings
from ddp.features.extractor import open_extractor
from ddp.features.images import Images
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.placement import choose_encoder
from ddp.methods.prompts.similarities import Margins, save_similarities
from ddp.methods.prompts.training import Prompts, count_steps
from ddp.methods.task import build_task
from ddp.readers.read import read_both_sets

DISK_RESERVE = 1e9  # bytes that the feature store leaves free
SCORED_AT_ONCE = 128  # images, which is all that a kill loses


def run_task(folder: Path, name: str, config: Config, split: Split, train: Dataset, held: Dataset) -> None:
    """Train and score one task, as the stages `train` and `infer` do."""
    commit = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    runtime = Runtime.of(config.runtime)
    backbone = Backbone(load_checkpoint(config.backbone), runtime.device, runtime.dtype)

    def open_images(data: Dataset, augmented: bool) -> Images:
        encoder = choose_encoder(backbone, config.prompts, augmented)
        extractor = open_extractor(backbone, encoder, runtime, DISK_RESERVE)
        return Images(extractor, data.paths, list(map(digest_image, data.paths)))

    earlier = list(split.tasks.values())[: list(split.tasks).index(name)]
    steps = sum(math.prod(count_steps(config.train, len(task.train))) for task in earlier)
    checkpoint = folder / f"{name}.unfinished"
    task = replace(build_task(split, name, train, open_images(train, config.train.augment)), checkpoint=checkpoint)
    learned = Prompts(backbone, config.prompts, config.train).learn({"steps": np.array(steps)}, task)

    bank = Bank([task.classes], learned.state)
    images = open_images(held, augmented=False)
    scored = folder / f"{name}.scored.unfinished"
    similarities = read_arrays(scored)[0]["s"] if scored.exists() else np.zeros((0, len(task.classes), 2), np.float32)
    while rows := range(len(held))[len(similarities) :][:SCORED_AT_ONCE]:
        similarities = np.concatenate([similarities, score_rows(config.prompts, bank, images, rows, runtime)])
        write_arrays(scored, {"s": similarities})
    write_json(folder / f"{name}.json", {"commit": commit, "losses": learned.losses} | runtime.environment())
    save_similarities(folder / f"{name}.npz", held.paths, task.classes, similarities)
    checkpoint.unlink(missing_ok=True)
    scored.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="with a settings.yaml")
    parser.add_argument("data")
    parser.add_argument("--precision", default="auto", help="as runtime.precision")
    parser.add_argument("--no-run", action="store_true", help="print what has finished, and run nothing")
    arguments = parser.parse_args()
    folder = arguments.folder
    run = read_yaml(folder / "settings.yaml")
    settings = run["settings"] | {"runtime.precision": arguments.precision}
    config, _ = derive_settings({}, arguments.data, run["scenario"], run["backbone"], run["recipe"], settings)
    if config.prompts.sharing == "global" or config.train.start == "prototype":
        raise DDPError("With these settings a task builds on the earlier ones. Run them with the pipeline.")
    train, held = read_both_sets(Path(config.data.path), config.data)
    split = split_tasks(config.scenario, train, held)

    files = {name: folder / f"{name}.npz" for name in split.tasks}
    for name, file in {} if arguments.no_run else files.items():
        with suppress(Timeout), FileLock(file.with_suffix(".lock"), blocking=False):
            if not file.exists():
                run_task(folder, name, config, split, train, held)
    finished = list(takewhile(Path.exists, files.values()))
    for file in finished:
        if np.load(file)["images"].tolist() != [path.name for path in held.paths]:
            raise DDPError(f"{file} holds the similarities of other images than those of {arguments.data}.")
    margins = Margins(lambda task: finished[task].read_bytes(), list(split.seen.values()))
    labels = held.columns(split.classes).labels
    steps = [
        Step(
            split.classes[:seen],
            labels[:, :seen],
            {"prompts": margins[number]} if number < len(finished) else {},
            np.array(task.evaluate),
        )
        for number, (task, seen) in enumerate(zip(split.tasks.values(), margins.seen, strict=True))
    ]
    print_tasks(measure_tasks(steps, len(finished), config), len(files), held.split)


if __name__ == "__main__":
    with reporting():
        main()
