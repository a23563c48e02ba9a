"""A batch of predictions, and its rows in the table that `predict` gives."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ddp.base.errors import DDPError

COLUMNS = ("image", "class", "margin", "score", "present")
Row = tuple[str, str, float | None, float, bool]


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise DDPError(f"The threshold {threshold} should lie above 0 and below 1.")


@dataclass(frozen=True)
class Scores:
    """The arrays are [images, classes]."""

    images: list[str]
    classes: list[str]
    margins: np.ndarray  # NaN where there is none
    logits: np.ndarray  # rank by these: scores near 1 tie
    scores: np.ndarray
    present: np.ndarray
    answers: np.ndarray | int = 0  # 1 or −1 where the user has said yes or no

    def row(self, image: int, column: int) -> Row:
        margin = self.margins.item(image, column)
        score = self.scores.item(image, column)
        present = bool(self.present[image, column])
        return self.images[image], self.classes[column], None if math.isnan(margin) else margin, score, present

    def rows(self, everything: bool) -> Iterator[Row]:
        """Every class in the model's order, or else the present ones with the likeliest first."""
        if everything:
            images, columns = np.indices(self.present.shape).reshape(2, -1)
        else:
            images, columns = np.nonzero(self.present)
            columns = columns[np.lexsort((-self.logits[images, columns], images))]
        return map(self.row, images.tolist(), columns.tolist())

    def tags(self, classes: Collection[str]) -> Iterator[tuple[str, list[str]]]:
        """Each image with those of `classes` that are present."""
        for image, own in zip(self.images, self.present & np.isin(self.classes, list(classes)), strict=True):
            yield image, [self.classes[column] for column in np.flatnonzero(own)]

    def single(self, threshold: float | None = None) -> Self:
        """Only each image's likeliest class is present, and with a threshold only above it.

        A class that was answered Yes comes before all others, and one that was answered No is never picked.
        """
        answers = np.broadcast_to(self.answers, self.logits.shape)
        picked = np.lexsort((-self.logits, -answers))[:, :1]
        best = (np.arange(len(self.classes)) == picked) & (answers >= 0)
        return replace(self, present=best if threshold is None else best & self.present)
