"""Arithmetic that the methods and the decision rules share."""

import math


def logit(probability: float) -> float:
    """σ(x) > p exactly when x > logit(p)."""
    return math.log(probability / (1 - probability))
