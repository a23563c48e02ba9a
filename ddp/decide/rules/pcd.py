"""The paper's rule: the prompts' margins under PCD."""

from ddp.decide.evidence import Decision, Evidence
from ddp.paper.pcd import PcdConfig, compute_least_margin, compute_temperatures

TITLE = "DDP"
Config = PcdConfig


def decide(evidence: Evidence, config: PcdConfig) -> Decision:
    margins = evidence.scores["prompts"]
    tau = compute_temperatures(evidence.seen, config)[evidence.task]
    return Decision.above(margins, compute_least_margin(tau, config))
