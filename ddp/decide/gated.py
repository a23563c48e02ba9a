"""The gated decision: the gate's score, with a bounded vote from the prompts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ddp.methods.gate.config import GateConfig

SLOPE = 12.0  # only spreads the scores over (0, 1): it changes no decision and no ranking
MARGIN_SCALE = 5.0
ALONE = 0.65  # the threshold of the gate by itself


def gated_logit(margin: Any, gate: Any, config: GateConfig, tanh: Callable[[Any], Any] = np.tanh) -> Any:
    """Present above 0. For arrays or, with torch.tanh, tensors."""
    return SLOPE * (gate - config.centre + config.vote * tanh(margin / MARGIN_SCALE))
