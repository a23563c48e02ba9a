"""The checked images of an experiment in one file: those for training, for evaluation, and for choosing settings."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ddp.base.files import write_json
from ddp.data.dataset import Dataset
from ddp.data.images import check_images

SYMBOLS = np.frombuffer(b"?01", np.uint8)  # unknown, absent, present


@dataclass(frozen=True)
class Index:
    images: Dataset
    train_count: int
    digests: list[str]  # of the image files, so that a changed photograph changes the index
    tune_count: int = 0
    splits: Sequence[str] = ("train", "test")  # the names of its parts

    @classmethod
    def of(cls, train: Dataset, held: Dataset, tune: Dataset | None = None) -> Self:
        sets = [train, held] if tune is None else [train, held, tune]
        paths = [path for images in sets for path in images.paths]
        every = Dataset(paths, train.classes, np.concatenate([images.labels for images in sets]), train.benchmark)
        return cls(every, len(train), check_images(paths), len(tune or ()), [images.split for images in sets])

    def for_training(self) -> "Index":
        """It stays the same, whatever is evaluated."""
        return Index(
            self.images.rows(range(self.train_count)), self.train_count, self.digests[: self.train_count], 0, []
        )

    @property
    def scored_rows(self) -> range:
        """The evaluation images, and then those on which settings are chosen."""
        return range(self.train_count, len(self.images))

    @property
    def eval_rows(self) -> np.ndarray:
        return np.arange(self.train_count, len(self.images) - self.tune_count)

    @property
    def tune_rows(self) -> np.ndarray:
        return np.arange(len(self.images) - self.tune_count, len(self.images))

    @property
    def overlap(self) -> int:
        """The number of evaluation images whose files are also among the training images."""
        trained = set(self.digests[: self.train_count])
        return sum(self.digests[row] in trained for row in self.eval_rows)

    def save(self, file: Path, bases: dict[str, Path]) -> None:
        """Paths are stored from the first of `bases` that holds them, or else from the last. So none is absolute."""
        *_, last = bases

        def portable(path: Path) -> list[str]:
            name = next((name for name, base in bases.items() if path.is_relative_to(base)), last)
            on_its_drive = path.anchor == bases[name].anchor
            return [name, Path(os.path.relpath(path, bases[name]) if on_its_drive else path).as_posix()]

        rows = zip(self.images.paths, SYMBOLS[self.images.labels + 1], strict=True)
        content = {
            "classes": self.images.classes,
            "benchmark": self.images.benchmark,
            "train_count": self.train_count,
            "tune_count": self.tune_count,
            "splits": self.splits,
            "digests": self.digests,
            "images": [[*portable(path), labels.tobytes().decode()] for path, labels in rows],
        }
        write_json(file, content, indent=None)

    @classmethod
    def parse(cls, text: bytes, bases: dict[str, Path]) -> Self:
        content = json.loads(text)
        paths = [Path(os.path.normpath(bases[base] / path)) for base, path, _ in content["images"]]
        symbols = np.frombuffer("".join(row[2] for row in content["images"]).encode(), np.uint8)
        labels = (symbols == SYMBOLS[2]).astype(np.int8) - (symbols == SYMBOLS[0])
        images = Dataset(paths, content["classes"], labels.reshape(len(paths), -1), content["benchmark"])
        return cls(
            images, **{key: content[key] for key in content.keys() & {"train_count", "digests", "tune_count", "splits"}}
        )
