"""Go on with one of the paper's runs in results/, and print the figures of the tasks that it has finished.

python -m benchmarks.paper results/RUN VOC_FOLDER [--precision bf16] [--gate]

With prompts of their own, a task's classes need nothing from the earlier tasks but Adam's step count. So only the
similarities of the finished tasks are kept, and those are small enough for Git. Several processes may share a run.
"""

import argparse
import math
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from benchmarks.rescore import Run, report
from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays, read_arrays, write_arrays, write_npz
from ddp.base.errors import DDPError, reporting
from ddp.base.files import write_json
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.data.dataset import Dataset
from ddp.data.images import digest_image
from ddp.features.encoder import Encoder
from ddp.features.extractor import open_extractor
from ddp.features.images import Images
from ddp.methods.gate.detectors import Gate
from ddp.methods.gate.statistics import add_statistics
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.placement import choose_encoder
from ddp.methods.prompts.similarities import save_similarities
from ddp.methods.prompts.training import Prompts, count_steps
from ddp.methods.task import build_task

DISK_RESERVE = 1e9  # bytes that the feature store leaves free
SCORED_AT_ONCE = 128  # images, which is all that a kill loses


def describe_origin(runtime: Runtime) -> dict[str, Any]:
    commit = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    return {"commit": commit} | runtime.environment()


def open_images(run: Run, backbone: Backbone, encoder: Encoder, data: Dataset) -> Images:
    extractor = open_extractor(backbone, encoder, Runtime.of(run.config.runtime), DISK_RESERVE)
    return Images(extractor, data.paths, list(map(digest_image, data.paths)))


def run_gate(run: Run, backbone: Backbone) -> None:
    """Score with the gate after each task, as the stages `statistics` and `gate` do."""
    runtime = Runtime.of(run.config.runtime)
    encoder = Encoder(backbone.image, len(backbone.image.blocks), storable=True)
    train, held = (open_images(run, backbone, encoder, data) for data in (run.train, run.held))
    names = np.array([path.name for path in held.paths])
    statistics: Arrays = {}
    for name, seen in run.split.seen.items():
        statistics = add_statistics(statistics, build_task(run.split, name, run.train, train))
        gate = Gate(statistics, run.config.gate).to(runtime.device)
        scores = map_rows(gate, held, range(len(names)), [seen], runtime, "scoring")
        write_npz(run.gate_folder / f"{name}.npz", images=names, scores=scores.astype(np.float16))
    write_json(run.gate_folder / "gate.json", describe_origin(runtime) | {"gate": run.config.gate.model_dump()})


def run_task(run: Run, backbone: Backbone, name: str) -> None:
    """Train and score one task, as the stages `train` and `infer` do."""
    folder, config, split, train, held = run.folder, run.config, run.split, run.train, run.held
    runtime = Runtime.of(config.runtime)
    origin = describe_origin(runtime)
    trained = open_images(run, backbone, choose_encoder(backbone, config.prompts, config.train.augment), train)
    earlier = list(split.tasks.values())[: list(split.tasks).index(name)]
    steps = sum(math.prod(count_steps(config.train, len(task.train))) for task in earlier)
    checkpoint = folder / f"{name}.unfinished"
    task = replace(build_task(split, name, train, trained), checkpoint=checkpoint)
    learned = Prompts(backbone, config.prompts, config.train).learn({"steps": np.array(steps)}, task)

    bank = Bank([task.classes], learned.state)
    images = open_images(run, backbone, choose_encoder(backbone, config.prompts, augmented=False), held)
    scored = folder / f"{name}.scored.unfinished"
    similarities = read_arrays(scored)[0]["s"] if scored.exists() else np.zeros((0, len(task.classes), 2), np.float32)
    while rows := range(len(held))[len(similarities) :][:SCORED_AT_ONCE]:
        similarities = np.concatenate([similarities, score_rows(config.prompts, bank, images, rows, runtime)])
        write_arrays(scored, {"s": similarities})
    write_json(folder / f"{name}.json", origin | {"losses": learned.losses})
    save_similarities(folder / f"{name}.npz", held.paths, task.classes, similarities)
    checkpoint.unlink(missing_ok=True)
    scored.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="with a settings.yaml")
    parser.add_argument("data")
    parser.add_argument("--precision", default="auto", help="as runtime.precision")
    parser.add_argument("--gate", action="store_true", help="compute the gate's scores, in place of the prompts'")
    arguments = parser.parse_args()
    run = Run.open(arguments.folder, arguments.data, {"runtime.precision": arguments.precision})
    config = run.config
    if config.prompts.sharing == "global" or config.train.start == "prototype":
        raise DDPError("With these settings a task builds on the earlier ones. Run them with the pipeline.")
    runtime = Runtime.of(config.runtime)
    backbone = Backbone(load_checkpoint(config.backbone), runtime.device, runtime.dtype)
    if arguments.gate:
        run_gate(run, backbone)
    for name in () if arguments.gate else run.split.tasks:
        with suppress(Timeout), FileLock(run.folder / f"{name}.lock", blocking=False):
            if not (run.folder / f"{name}.npz").exists():
                run_task(run, backbone, name)
    report(run)


if __name__ == "__main__":
    with reporting():
        main()
