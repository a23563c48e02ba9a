"""The authors' loss: binary cross-entropy on σ(Δ), where no probability counts as less than a millionth.

A pair that is wrong by a margin of more than 13.8 thus has no gradient.
"""

import math

from torch import Tensor

from ddp.methods.prompts.losses import bce

LEAST_PROBABILITY = 1e-6


def loss(margin: Tensor, present: Tensor, classes_seen: int, config: None) -> Tensor:
    return bce.loss(margin, present, classes_seen, config).clamp(max=-math.log(LEAST_PROBABILITY))
