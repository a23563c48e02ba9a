"""What one class makes of the album's photographs, with the user's answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ddp.tagger.model_file import ModelFile


@dataclass(frozen=True)
class Verdicts:
    logits: np.ndarray  # of the rows that are scored so far
    answers: dict[int, bool]  # by row, the oldest first

    @classmethod
    def of(cls, model: ModelFile, name: str, logits: np.ndarray, row_of: Mapping[bytes, int]) -> Self:
        """As in `predict`, answers hold once the class has a detector of its own."""
        given = model.evidence_of(name).answers if name in model.memory.taught else {}
        rows = {row_of[key]: answer for key, answer in given.items() if key in row_of}
        return cls(logits, {row: answer for row, answer in rows.items() if row < len(logits)})

    def tagged_above(self, threshold: float) -> np.ndarray:
        tagged = self.logits > threshold
        tagged[list(self.answers)] = list(self.answers.values())
        return tagged

    @cached_property
    def tagged(self) -> np.ndarray:
        return self.tagged_above(0)

    def best_first(self, chosen: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(chosen)
        return rows[np.argsort(-self.logits[rows], kind="stable")]

    def about(self, row: int) -> dict[str, object]:
        if row >= len(self.logits):
            return {}
        score = (1 + np.tanh(self.logits[row] / 2)) / 2
        return {"score": float(score), "tagged": bool(self.tagged[row]), "answer": self.answers.get(row)}
