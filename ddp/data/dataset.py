"""Images with their labels, whatever layout they came in."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ddp.base.errors import DDPError, join_some

UNKNOWN = -1
MAX_CLASSES = 2000
MAX_NAME = 100
Examples = list[tuple[str, int]]
"""Each image's path and label."""


def clean_name(name: str) -> str:
    """One spelling for a name, whether its accents were composed or not and however it was padded."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def check_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not 0 < len(name) <= MAX_NAME:
            raise DDPError(f"The class name {name[:MAX_NAME]!r} must have from 1 to {MAX_NAME} characters.")
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise DDPError(f"The class name {name!r} has a control character, or bytes that are not UTF-8.")
        if seen.setdefault(name.casefold(), name) != name:
            raise DDPError(f"The classes {seen[name.casefold()]!r} and {name!r} differ only in case. Use one spelling.")
    if len(seen) > MAX_CLASSES:
        raise DDPError(f"The data has {len(seen):,} classes, and the limit is {MAX_CLASSES:,}.")


@dataclass(frozen=True)
class Dataset:
    paths: list[Path]
    classes: list[str]
    labels: np.ndarray  # int8 [images, classes]: 1, 0 or UNKNOWN
    benchmark: str | None = None  # "voc", "coco" or "nus-wide", where the layout and the classes are that benchmark's
    from_folders: bool = False  # a folder says what an image shows, and that it shows no other class is presumed
    split: str = ""  # its name, for the outputs that come from it

    def __len__(self) -> int:
        return len(self.paths)

    def rows(self, rows: ArrayLike) -> Self:
        index = np.asarray(rows, dtype=np.intp)
        return replace(self, paths=[self.paths[row] for row in index], labels=self.labels[index])

    def columns(self, classes: Sequence[str]) -> Self:
        """The labels of `classes`, in that order. One that the data never names is absent from all labelled images."""
        padded = np.pad(self.labels, ((0, 0), (0, 1)))
        if self.classes:
            padded[(self.labels == UNKNOWN).all(1), -1] = UNKNOWN
        column = {name: index for index, name in enumerate(self.classes)}
        return replace(self, classes=list(classes), labels=padded[:, [column.get(name, -1) for name in classes]])

    @property
    def positives(self) -> np.ndarray:
        return (self.labels == 1).sum(0)

    def require_positives(self, remedy: str) -> None:
        if empty := [repr(name) for name, count in zip(self.classes, self.positives, strict=True) if not count]:
            raise DDPError(f"No training image is a positive for {join_some(empty)}. {remedy}")


def choose_classes(wanted: Sequence[str], available: Sequence[str], option: str) -> list[str]:
    chosen = list(dict.fromkeys(map(clean_name, wanted)))
    if missing := [repr(name) for name in chosen if name not in available]:
        raise DDPError(f"{option} names {join_some(missing)}, which the data lacks. It has: {join_some(available)}.")
    return chosen


def find_class(name: str, classes: Sequence[str]) -> str:
    """The one of a model's classes that a user means."""
    if clean_name(name) not in classes:
        raise DDPError(f"The model has no class {name!r}. It has: {join_some(classes) or 'none'}.")
    return clean_name(name)


@dataclass(frozen=True)
class Labelled:
    name: str
    classes: list[str]
    train: Examples
    test: Examples
