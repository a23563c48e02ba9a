"""The checked images of an experiment in one file: the training images first, then the evaluation images."""

import json
import os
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

    @classmethod
    def of(cls, train: Dataset, held: Dataset) -> Self:
        paths = train.paths + held.paths
        labels = np.concatenate([train.labels, held.labels])
        return cls(Dataset(paths, train.classes, labels, train.benchmark), len(train), check_images(paths))

    @property
    def eval_rows(self) -> np.ndarray:
        return np.arange(self.train_count, len(self.images))

    @property
    def overlap(self) -> int:
        """The number of evaluation images whose files are also among the training images."""
        trained = set(self.digests[: self.train_count])
        return sum(digest in trained for digest in self.digests[self.train_count :])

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
            "digests": self.digests,
            "images": [[*portable(path), labels.tobytes().decode()] for path, labels in rows],
        }
        write_json(file, content, indent=None)

    @classmethod
    def load(cls, file: Path, bases: dict[str, Path]) -> Self:
        content = json.loads(file.read_bytes())
        paths = [Path(os.path.normpath(bases[base] / path)) for base, path, _ in content["images"]]
        symbols = np.frombuffer("".join(row[2] for row in content["images"]).encode(), np.uint8)
        labels = (symbols == SYMBOLS[2]).astype(np.int8) - (symbols == SYMBOLS[0])
        images = Dataset(paths, content["classes"], labels.reshape(len(paths), -1), content["benchmark"])
        return cls(images, content["train_count"], content["digests"])
