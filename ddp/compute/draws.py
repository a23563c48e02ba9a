"""Starting values that depend on a seed alone, and not on torch's generator or the device."""

import numpy as np
import torch
from torch import Tensor

PROMPT_SPREAD = 0.02


def normal(random: np.random.Generator, *shape: int, spread: float = PROMPT_SPREAD) -> Tensor:
    return torch.from_numpy(random.normal(0, spread, shape)).float()
