"""The loss: binary cross-entropy on σ(Δ), summed over the batch and over the task's own classes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

LEAST_PROBABILITY = 1e-6  # so a pair that is wrong by a margin of more than 13.8 has no gradient
LOSS_SCALE = 0.03


def loss(margin: Tensor, present: Tensor, classes_seen: int, config: None) -> Tensor:
    """−ln σ(Δ) for each pair of an image and a class that is present, and −ln σ(−Δ) for the others. [B, C]"""
    log_probability = F.logsigmoid(torch.where(present, margin, -margin))
    return -log_probability.clamp(min=math.log(LEAST_PROBABILITY))


def sum_losses(losses: Tensor, is_labelled: Tensor) -> Tensor:
    return LOSS_SCALE * (losses * is_labelled).sum()
