"""Binary cross-entropy on σ(Δ)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def loss(margin: Tensor, present: Tensor, classes_seen: int, config: None) -> Tensor:
    return -F.logsigmoid(torch.where(present, margin, -margin))
