"""The prompts without PCD: τ stays at 1."""

from ddp.decide.evidence import Decision, Evidence
from ddp.decide.rules import pcd

TITLE = "DDP without PCD"
SECTION = "pcd"
Config = pcd.PcdConfig


def decide(evidence: Evidence, config: pcd.PcdConfig) -> Decision:
    return pcd.decide(evidence, config.updated({"tau_max": 1}))
