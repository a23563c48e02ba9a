"""Focal loss: cross-entropy that counts easy pairs less."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from ddp.base.settings import Settings


class Config(Settings):
    power: NonNegativeFloat = 2.0


def loss(margin: Tensor, present: Tensor, classes_seen: int, config: Config) -> Tensor:
    right = torch.where(present, margin, -margin)
    return -torch.exp(config.power * F.logsigmoid(-right)) * F.logsigmoid(right)
