"""The gate without the prompts."""

from ddp.decide.evidence import Decision, Evidence

TITLE = "Gate alone"
THRESHOLD = 0.65


def decide(evidence: Evidence, config: None) -> Decision | None:
    if "gate" not in evidence.scores:
        return None
    return Decision(evidence.scores["gate"], evidence.scores["gate"] > THRESHOLD)
