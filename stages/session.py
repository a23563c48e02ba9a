"""What every stage that runs the encoder starts with."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import write_npz
from ddp.base.files import digest_inputs, write_json
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.data.scenario import Split
from ddp.experiments import layout
from ddp.features.encoder import Encoder, Features
from ddp.features.extractor import open_extractor
from ddp.features.images import Images
from ddp.methods.task import Scorer, Task, build_task
from ddp.sections import RuntimeConfig
from stages.live import watch

RESERVE = 1e8  # bytes that the store leaves free for the stages' outputs


class Session:
    def __init__(self, training: bool = False) -> None:
        """For `training`, it knows only the training images."""
        self.runtime = Runtime.of(layout.read_section("runtime", RuntimeConfig))
        if self.runtime.leads:
            self.runtime = replace(self.runtime, watch=watch)
        self.index = layout.read_index(training)
        self.training = training
        partner = Checkpoint.load(layout.PARTNER) if layout.read_partner() else None
        self.backbone = Backbone(Checkpoint.load(layout.BACKBONE), self.runtime.device, self.runtime.dtype, partner)

    @cached_property
    def split(self) -> Split:
        return layout.read_split(self.training)

    @cached_property
    def encoder(self) -> Encoder:
        """As the stage `encode` has chosen it."""
        encoding = json.loads(layout.ENCODING.read_bytes())
        regions, tiles = encoding.get("regions"), encoding.get("tiles", 0)
        return Encoder(self.backbone.image, encoding["depth"], encoding["stored"], regions, tiles)

    @cached_property
    def images(self) -> Images:
        """All of the index. What the store lacks, on this machine or since a pruning, is encoded when it is read."""
        extractor = open_extractor(self.backbone, self.encoder, self.runtime, RESERVE)
        return Images(extractor, self.index.images.paths, self.index.digests)

    def open_task(self, name: str) -> Task:
        return build_task(self.split, name, self.index.images, self.images)

    def record_environment(self, *stage: str) -> None:
        if self.runtime.leads:
            write_json(layout.environment(*stage), self.runtime.environment())


def write_scores(session: Session, scorers: Mapping[str, Mapping[str, Scorer]], folder: Path) -> None:
    """Each task gets a file, with an array for each of its scorers. The evaluation images are read once."""
    split = session.split
    widths = [split.seen[task] for task, own in scorers.items() for _ in own]

    def score(features: Features) -> torch.Tensor:
        return torch.cat([scorer(features) for own in scorers.values() for scorer in own.values()], 1)

    rows = session.index.scored_rows
    scores = map_rows(score, session.images, rows, [sum(widths)], session.runtime, "scoring")
    arrays = iter(np.split(scores, np.cumsum(widths), 1))
    if session.runtime.leads:
        for task, own in scorers.items():
            classes = np.array(split.classes[: split.seen[task]])
            write_npz(folder / f"{task}.npz", classes=classes, **{name: next(arrays) for name in own})


@contextmanager
def resumable(runtime: Runtime, *inputs: object) -> Iterator[Path]:
    """A folder that only a run with the same `inputs` and precision finds."""
    folder = layout.RESUME / digest_inputs(runtime.precision, *inputs)
    if not runtime.leads:
        yield folder
        return
    layout.RESUME.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # experiments in parallel may want the same work
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
