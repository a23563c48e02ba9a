"""The paper's rule: the prompts' margins under PCD."""

import numpy as np

from ddp.decide.evidence import Decision, Evidence
from ddp.paper.pcd import PcdConfig, compute_least_margin, compute_temperatures

TITLE = "With PCD"
Config = PcdConfig


def decide(evidence: Evidence, config: PcdConfig) -> Decision:
    margins = evidence.scores["prompts"]
    tau = compute_temperatures(evidence.seen, config)[evidence.task]
    return Decision(margins, margins > np.float64(compute_least_margin(tau, config)))
