"""What a task and a method are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.compute.runtime import Runtime
from ddp.data.dataset import Dataset
from ddp.data.scenario import Split
from ddp.features.encoder import Features
from ddp.features.images import Images


@dataclass(frozen=True)
class Task:
    """All that a method may see of the data: the task's own images, and the labels of its own classes."""

    classes: list[str]
    images: Images
    rows: Sequence[int]  # the task's part of `images`
    labels: np.ndarray  # [rows, classes]: 1, 0, or -1 for unknown
    runtime: Runtime
    earlier: list[list[str]] = field(default_factory=list)  # the classes of each earlier task
    start: np.ndarray | None = None  # [classes, 2, E]: where the class vectors start, with train.start=prototype
    checkpoint: Path | None = None  # where unfinished training may be kept
    total: int = 1  # the number of tasks in the scenario
    method: str = "prompts"

    @property
    def name(self) -> str:
        """For logs and progress bars."""
        return f"{self.method} t{len(self.earlier) + 1}"

    def labels_by_row(self) -> Tensor:
        """On the device, to be indexed with a batch's rows."""
        table = np.zeros((max(self.rows) + 1, len(self.classes)), np.int8)
        table[list(self.rows)] = self.labels
        return torch.from_numpy(table).to(self.runtime.device)


def build_task(split: Split, name: str, data: Dataset, images: Images) -> Task:
    """Its own images and its own classes' labels: nothing else reaches a method."""
    own = split.tasks[name]
    earlier = [other.classes for other in split.tasks.values()][: list(split.tasks).index(name)]
    labels = data.rows(own.train).columns(own.classes).labels
    return Task(own.classes, images, own.train, labels, images.extractor.runtime, earlier, total=len(split.tasks))


class Learned(NamedTuple):
    state: Arrays  # all that the method knows, of this task and the earlier ones
    losses: Sequence[float] = ()  # of each epoch


Scorer = Callable[[Features], Tensor]
"""From a batch to the scores of all classes so far, [B, classes]."""


class Method(Protocol):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        """`earlier` is its own state after the previous task, and empty before the first."""

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        """A class is present where its score is above 0."""


def keep_columns(scorer: Scorer, count: int) -> Scorer:
    return lambda features: scorer(features)[:, :count]
