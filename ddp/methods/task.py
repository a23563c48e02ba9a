"""What a method is, and the one function that adds a task, for the pipeline's stages and the tagger alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    start: np.ndarray | None = None  # [classes, 2, E]: directions for and against each class, if a method offered any
    checkpoint: Path | None = None  # where unfinished training may be kept

    def labels_by_row(self) -> Tensor:
        """On the device, to be indexed with a batch's rows."""
        table = np.zeros((max(self.rows) + 1, len(self.classes)), np.int8)
        table[list(self.rows)] = self.labels
        return torch.from_numpy(table).to(self.runtime.device)


def task_of(split: Split, name: str, data: Dataset, images: Images) -> Task:
    """Its own images and its own classes' labels: nothing else reaches a method."""
    own = split.tasks[name]
    earlier = [other.classes for other in split.tasks.values()][: list(split.tasks).index(name)]
    labels = data.rows(own.train).columns(own.classes).labels
    return Task(own.classes, images, own.train, labels, images.extractor.runtime, earlier)


class Learned(NamedTuple):
    state: Arrays  # all that the method knows, of this task and the earlier ones
    losses: Sequence[float] = ()  # of each epoch
    start: np.ndarray | None = None  # what it offers to the methods after it


class Learner(Protocol):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        """`earlier` is its own state after the previous task, and empty before the first."""


Scorer = Callable[[Features], Tensor]
"""From a batch to the scores of all classes so far, [B, classes]."""


class Method(Learner, Protocol):
    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        """A class is present where its score is above 0."""


def add_task(states: Mapping[str, Arrays], task: Task, methods: Mapping[str, Learner]) -> dict[str, Learned]:
    """Each method learns in turn, from its own earlier state."""
    learned = {}
    for name, method in methods.items():
        learned[name] = method.learn(states.get(name, {}), task)
        if learned[name].start is not None:
            task = replace(task, start=learned[name].start)
    return learned
