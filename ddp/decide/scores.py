"""A batch of predictions, and its rows in the table that `predict` gives."""

from collections.abc import Iterator
from dataclasses import dataclass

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

    def rows(self, everything: bool) -> Iterator[Row]:
        """Every class in the model's order, or else the present ones with the likeliest first."""
        for row, image in enumerate(self.images):
            found = np.flatnonzero(self.present[row])
            for column in range(len(self.classes)) if everything else found[np.argsort(-self.logits[row, found])]:
                margin = None if np.isnan(self.margins[row, column]) else float(self.margins[row, column])
                yield (
                    image,
                    self.classes[column],
                    margin,
                    float(self.scores[row, column]),
                    bool(self.present[row, column]),
                )
