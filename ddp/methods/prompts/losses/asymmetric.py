"""Binary cross-entropy with each positive weighted by (1 − σ(Δ))^ln(classes seen)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def loss(margin: Tensor, present: Tensor, classes_seen: int, config: None) -> Tensor:
    if_present = -F.logsigmoid(margin)
    if_absent = -F.logsigmoid(-margin)
    return torch.where(present, if_present * torch.exp(-math.log(classes_seen) * if_absent), if_absent)
