"""The sets on which teaching is measured. Each has a library to learn from, and other photographs for the figures."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import ddp
from ddp.data.dataset import Dataset
from ddp.library.library import Library
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig
from ddp.tagger.tagger import Tagger

CLASSES = 10  # of each set, evenly spaced in sorted order
COCO_CLASSES = ["person", "umbrella", "pizza", "laptop", "giraffe", "bench", "truck", "sink", "chair", "bowl"]
VOC_SIZES = 1200, 800


def read_splits(folder: Path, name: str) -> Sequence[Dataset]:
    if name == "voc":
        splits = read_both_sets(folder / "VOCdevkit", DataConfig(train_split="train", eval_split="val"))
        return [split.rows(np.arange(size)) for split, size in zip(splits, VOC_SIZES, strict=True)]
    if name == "cats+coco":
        return list(map(_mix, read_splits(folder, "cats"), read_splits(folder, "coco")))
    place = "coco_slice" if name == "coco" else f"subjects/{name}"
    return read_both_sets(folder / place / "labels.csv", DataConfig())


def _mix(cats: Dataset, coco: Dataset) -> Dataset:
    others = coco.rows(np.flatnonzero(coco.columns(["cat"]).labels == 0))
    return replace(cats, paths=[*cats.paths, *others.paths], labels=np.pad(cats.labels, [(0, len(others)), (0, 0)]))


@dataclass(frozen=True)
class Split:
    library: Library  # in memory
    labels: dict[str, np.ndarray]  # of its rows, for each class


class Subjects:
    def __init__(self, folder: Path, name: str, backbone: str, settings: dict[str, Any]) -> None:
        self._tagger = ddp.create(backbone, settings=settings).start()
        splits = read_splits(folder, name)
        self.train, self.val = map(self._load, splits)
        usable = sorted(
            own for own, labels in self.train.labels.items() if (labels == 1).sum() >= 3 and 1 in self.val.labels[own]
        )
        spaced = [usable[place] for place in np.linspace(0, len(usable) - 1, CLASSES).round().astype(int)]
        self.classes = COCO_CLASSES if name == "coco" else spaced

    def _load(self, data: Dataset) -> Split:
        tagger = self._tagger
        library = tagger.open_library(data.paths)
        row_of = {path: row for row, path in enumerate(data.paths)}
        labels = data.labels[[row_of[path] for path in library.paths]]
        return Split(library, dict(zip(data.classes, labels.T, strict=True)))

    @cached_property
    def _with_background(self) -> Tagger:
        library = self.train.library
        return copy.copy(self._tagger).teach("first", like=library.select([0]), library=library).remove("first")

    def make_tagger(self) -> Tagger:
        """It has no class, but the library is in its background already, which takes most of a first teaching."""
        return copy.copy(self._with_background)

    def draw_examples(self, name: str, count: int, draw: int) -> list[int]:
        random = np.random.default_rng([draw, self.classes.index(name)])
        return random.permutation(np.flatnonzero(self.train.labels[name] == 1))[:count].tolist()
