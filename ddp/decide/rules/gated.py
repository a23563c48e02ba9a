"""The gated decision: the gate's score, with bounded votes from the names and the prompts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddp.decide.evidence import Decision, Evidence
from ddp.decide.rules.gate import blend_gates
from ddp.sections import GateConfig

SLOPE = 12.0  # only spreads the scores over (0, 1): it changes no decision and no ranking
MARGIN_SCALE = 5.0

TITLE = "Gated"
SECTION = "gate"
Config = GateConfig


def add_names(scores: Mapping[str, Any], config: GateConfig) -> Any:
    """g with the names' vote, where there is one. For arrays or tensors."""
    g = blend_gates(scores, config)
    return g + config.names * scores["names"] if "names" in scores else g


def add_prompts(margin: Any, gate: Any, config: GateConfig, tanh: Callable[[Any], Any] = np.tanh) -> Any:
    """Present above 0. For arrays or, with torch.tanh, tensors."""
    return SLOPE * (gate - config.centre + config.vote * tanh(margin / MARGIN_SCALE))


def decide(evidence: Evidence, config: GateConfig) -> Decision | None:
    if "gate" not in evidence.scores:
        return None
    logits = add_prompts(evidence.scores["prompts"], add_names(evidence.scores, config), config)
    return Decision.above(logits, 0)
