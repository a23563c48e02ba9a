"""The gate without the prompts or the names."""

from collections.abc import Mapping
from typing import Any

from ddp.decide.evidence import Decision, Evidence
from ddp.sections import GateConfig

TITLE = "Gate alone"
Config = GateConfig
THRESHOLD = 0.65


def blend_gates(scores: Mapping[str, Any], config: GateConfig) -> Any:
    """g, which on A+B is a weighted mean. For arrays or tensors."""
    if "partner" not in scores:
        return scores["gate"]
    return (1 - config.partner) * scores["gate"] + config.partner * scores["partner"]


def decide(evidence: Evidence, config: GateConfig) -> Decision | None:
    if "gate" not in evidence.scores:
        return None
    g = blend_gates(evidence.scores, config)
    return Decision.above(g, THRESHOLD)
