"""From logits, thresholds and answers to tags. The commands, the sidecars and the page all decide here."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit, logit

from ddp.base.errors import DDPError
from ddp.decide.rules.gated import SLOPE
from ddp.model.model import Model

ANSWERED = 0.05  # the least logit, for or against, of a photograph whose answer the user gave
COLUMNS = ("image", "class", "margin", "score", "present")
ARRAYS = ("margins", "logits", "scores", "present", "answers")
Row = tuple[str, str, float | None, float, bool]


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise DDPError(f"The threshold {threshold} should lie above 0 and below 1.")


@dataclass(frozen=True)
class Scores:
    """The arrays are [images, classes]."""

    images: Sequence[str | Path]
    classes: list[str]
    margins: np.ndarray  # NaN where there is none
    logits: np.ndarray  # rank by these: scores near 1 tie
    scores: np.ndarray
    present: np.ndarray
    answers: np.ndarray  # 1 or −1 where the user has said yes or no, and otherwise 0
    keys: Sequence[bytes] = ()  # by which the model knows each image

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        arrays = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in ARRAYS}
        images = [image for batch in batches for image in batch.images]
        return cls(images, batches[0].classes, keys=[key for batch in batches for key in batch.keys], **arrays)

    def select(self, rows: np.ndarray) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ARRAYS}
        return replace(self, images=[self.images[row] for row in rows], keys=[self.keys[row] for row in rows], **arrays)

    def rows(self, everything: bool) -> Iterator[Row]:
        """Every class in the model's order, or else the present ones with the likeliest first."""
        if everything:
            images, columns = np.indices(self.present.shape).reshape(2, -1)
        else:
            images, columns = np.nonzero(self.present)
            columns = columns[np.lexsort((-self.logits[images, columns], images))]
        return self.take_rows(images, columns)

    def take_rows(self, images: np.ndarray, columns: np.ndarray) -> Iterator[Row]:
        """One for each pair of an image and a column."""
        margins = (None if math.isnan(margin) else margin for margin in self.margins[images, columns].tolist())
        names = (str(self.images[image]) for image in images.tolist())
        classes = map(self.classes.__getitem__, columns.tolist())
        scores, present = (array[images, columns].tolist() for array in (self.scores, self.present))
        return zip(names, classes, margins, scores, present, strict=True)

    def tags(self, classes: Collection[str]) -> Iterator[tuple[Path, list[str]]]:
        """Each image with those of `classes` that are present."""
        for image, own in zip(self.images, self.present & np.isin(self.classes, list(classes)), strict=True):
            yield Path(image), [self.classes[column] for column in np.flatnonzero(own)]

    def single(self, threshold: float | None = None) -> Self:
        """Only each image's likeliest class is present, and with a threshold only above it.

        A class that was answered Yes comes before all others, and one that was answered No is never picked.
        """
        picked = np.lexsort((-self.logits, -self.answers))[:, :1]
        best = (np.arange(len(self.classes)) == picked) & (self.answers >= 0)
        return replace(self, present=best if threshold is None else best & self.present)


class Policy:
    def __init__(self, model: Model) -> None:
        self.model = model
        records = model.active_records.values()
        self.has_detector = np.array([record.decider == "detector" for record in records], bool)
        # Two things move a class's threshold: the user's shift, and gate.centre, which a gated logit has in it already.
        recentring = SLOPE * (model.config.gate.centre - model.centre) * self.has_detector
        self.offsets = np.array([record.shift for record in records] + recentring, np.float32)

    @cached_property
    def answers(self) -> tuple[dict[bytes, int], np.ndarray]:
        """A row for each photograph with a binding answer, and a table of those answers. Its last row has none."""
        bindings = [record.binding for record in self.model.active_records.values()]
        rows = {key: row for row, key in enumerate(set().union(*bindings))}
        table = np.zeros((len(rows) + 1, len(bindings)), np.int8)
        for column, binding in enumerate(bindings):
            table[[rows[key] for key in binding], column] = [1 if answer else -1 for answer in binding.values()]
        return rows, table

    def decide(
        self,
        images: Sequence[str | Path],
        keys: Sequence[bytes],
        logits: np.ndarray,
        margins: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> Scores:
        """An answer under a photograph's key holds at any threshold, and brings the score to its side of 0.5.

        Without an answer, a class is absent if screening has kept it from its prompts, which leaves its margin NaN.
        A logit of NaN stands for a row that is not scored yet.
        """
        rows, table = self.answers
        answers = table[[rows.get(key, -1) for key in keys]]
        logits = logits - self.offsets
        logits = np.where(answers, answers * np.maximum(answers * logits, ANSWERED), logits)
        is_above = logits > logit(threshold or self.model.decision["threshold"])
        if margins is None:
            margins = np.full_like(logits, np.nan)
        else:
            is_above &= self.has_detector | ~np.isnan(margins)
        present = np.where(answers, answers > 0, is_above) & ~np.isnan(logits)
        return Scores(images, self.model.classes, margins, logits, expit(logits, dtype=float), present, answers, keys)
