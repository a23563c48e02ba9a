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
    def of(cls, model: ModelFile, name: str, logits: np.ndarray, rows_of: Mapping[bytes, list[int]]) -> Self:
        binding = model.evidence_of(name).binding
        rows = {row: answer for key, answer in binding.items() for row in rows_of.get(key, ())}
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
