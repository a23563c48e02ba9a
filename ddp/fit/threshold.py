"""A class's own threshold, from the held-out scores of its answers."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

USUAL = 0.65
SPREAD = 0.1  # of the prior around it
STEEPNESS = 10.0
# Examples are few beside all that is never answered. So each is balanced by so many negatives at such a score.
UNSEEN = 2
UNSEEN_SCORE = 0.45
CANDIDATES = torch.linspace(0, 1.5, 301)


class Answers(NamedTuple):
    scores: Tensor
    weights: Tensor

    def loss(self, thresholds: Tensor, present: bool) -> Tensor:
        """Logistic, at each threshold."""
        leads = STEEPNESS * (self.scores - thresholds[:, None])
        return F.softplus(-leads if present else leads) @ self.weights


def choose_threshold(yes: Answers, no: Answers) -> tuple[float, float]:
    """The threshold, and the answers' loss at it."""
    loss = yes.loss(CANDIDATES, present=True) + no.loss(CANDIDATES, present=False)
    unseen = Answers(torch.tensor([UNSEEN_SCORE]), UNSEEN * yes.weights.sum()[None])
    prior = unseen.loss(CANDIDATES, present=False) + ((CANDIDATES - USUAL) / SPREAD) ** 2 / 2
    best = (loss + prior).argmin()
    return float(CANDIDATES[best]), float(loss[best])
