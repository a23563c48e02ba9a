"""MULTI-LANE beside separate heads on all of VOC, B0-C4, at a cost that a CPU can bear.

python -m benchmarks.multilane VOC_FOLDER SCRATCH_FOLDER [KEY=VALUE …]

Nine tenths of MULTI-LANE's work is the frozen pass of each image. Without augmentation that is the same in every
epoch, so it is made once and kept, in 39 GB of the scratch folder. The figures are the pipeline's, to rounding.
"""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp import extensions
from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone, Tokens
from ddp.base.arrays import Arrays, read_arrays, write_arrays
from ddp.base.errors import reporting
from ddp.base.files import digest_inputs
from ddp.base.yaml_text import parse_yaml
from ddp.compute.batches import Batch, map_rows
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.scenario import Split, split_tasks
from ddp.decide.metrics import judge, summarise
from ddp.experiments.settings import derive_settings
from ddp.features.encoder import Encoder, Features
from ddp.features.extractor import Extractor
from ddp.features.images import Images, Pixels
from ddp.methods.task import build_task
from ddp.readers.read import read_both_sets

BACKBONE = "google/vit-base-patch16-224"
# A quarter of the published batch, for a sixth of its epochs, makes two thirds as many steps.
SETTINGS = {"multilane.augment": False, "multilane.batch_size": 64, "multilane.epochs": 5}
AT_ONCE = 4  # images in a frozen pass


class KeptFeatures(Features):
    """Its values are the input of every block, and the last one's output."""

    @cached_property
    def block_inputs(self) -> list[Tensor]:
        return [states.float() for states in self.values.unbind(1)[:-1]]

    @cached_property
    def tokens(self) -> Tokens:
        return self.encoder.tower.tokens(self.values[:, -1].float())


@dataclass(frozen=True)
class KeptImages(Images):
    folder: Path = field(kw_only=True)

    def _locate(self, row: int) -> Path:
        return self.folder / f"{self.paths[row].stem}.safetensors"

    @torch.no_grad()
    def keep(self, rows: Sequence[int]) -> None:
        tower = self.encoder.tower
        lacking = [row for row in rows if not self._locate(row).exists()]
        for first in range(0, len(lacking), AT_ONCE):
            batch = Batch(lacking[first : first + AT_ONCE])
            inputs = self.encoder.features(Pixels(self.paths, tower.size).read(batch)).block_inputs
            states = torch.stack([*inputs, tower.blocks[-1](inputs[-1])], 1).half().numpy()
            for row, own in zip(batch.rows, states, strict=True):
                write_arrays(self._locate(row), {"states": own})

    def load(self, batches: Iterable[Batch], runtime: Runtime) -> Iterator[tuple[Tensor, Features]]:
        for batch in batches:
            self.keep(batch.rows)
            states = np.stack([read_arrays(self._locate(row))[0]["states"] for row in batch.rows])
            yield torch.tensor(batch.rows), KeptFeatures(self.encoder, torch.from_numpy(states))


def measure(
    name: str, config: Config, backbone: Backbone, split: Split, train: Dataset, held: Dataset, images: KeptImages
) -> dict:
    """Neither method changes an earlier class's scores, so the last state gives those after every task."""
    section = config.section("methods", name)
    method = extensions.load("methods", name).Method(section, backbone)
    runtime = images.extractor.runtime
    state: Arrays = {}
    for task_name in split.tasks:
        file = images.folder / f"{name}-{task_name}-{digest_inputs(section, config.data, config.scenario)}"
        if not file.exists():
            task = replace(build_task(split, task_name, train, images), method=name)
            write_arrays(file, method.learn(state, replace(task, checkpoint=file.with_suffix(".epoch"))).state)
        state = read_arrays(file)[0]

    rows = range(len(train), len(images.paths))
    scores = map_rows(method.scorer(state, runtime), images, rows, [len(split.classes)], runtime, name)
    labels = held.columns(split.classes).labels
    parts = [np.ix_(task.evaluate, range(split.seen[key])) for key, task in split.tasks.items()]
    return summarise([judge(scores[part], scores[part] > 0, labels[part]) for part in parts])


def main(data: str, scratch: str, *changes: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    settings = SETTINGS | {key: parse_yaml(value, key) for key, value in (change.split("=") for change in changes)}
    config, _ = derive_settings({}, data, "B0-C4", BACKBONE, None, settings | {"runtime.device": "cpu"})
    runtime = Runtime.of(config.runtime)
    backbone = Backbone(load_checkpoint(config.backbone), runtime.device, runtime.dtype)
    train, held = read_both_sets(Path(config.data.path), config.data)
    split = split_tasks(config.scenario, train, held)
    extractor = Extractor(Encoder(backbone.image, 0, storable=False), runtime)
    folder = Path(scratch) / digest_inputs(config.backbone, runtime.precision)
    images = KeptImages(extractor, train.paths + held.paths, folder=folder)
    for name in ("multilane", "heads"):
        summary = measure(name, config, backbone, split, train, held, images)
        figures = ", ".join(f"{key} {value:.1f}" for key, value in summary["last"].items())
        print(f"{name}, on {held.split}: last {figures}; average mAP {summary['avg']['mAP']:.1f}", flush=True)


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
