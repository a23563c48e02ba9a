"""What a decision rule is given, and what it answers. It never sees the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Evidence:
    """The scores after one task. Arrays are [images, classes seen]."""

    classes: list[str]
    scores: Mapping[str, np.ndarray]  # of each method: the margins under "prompts", g under "gate" if it is on, …
    task: int  # counted from 0
    seen: Sequence[int]  # the number of classes after each task of the scenario


class Decision(NamedTuple):
    scores: np.ndarray  # what average precision ranks by
    present: np.ndarray
    threshold: float | None = None  # on the scores, if that is all that decides. `data.tune_split` then chooses it.

    @classmethod
    def above(cls, scores: np.ndarray, threshold: float) -> "Decision":
        return cls(scores, scores > np.float64(threshold), threshold)
