"""Present if above a threshold, and among the image's k largest margins."""

from pydantic import PositiveInt

from ddp.base.settings import Settings
from ddp.decide.evidence import Decision, Evidence

TITLE = "Top k"


class Config(Settings):
    k: PositiveInt = 2
    threshold: float = 0.0


def decide(evidence: Evidence, config: Config) -> Decision:
    margins = evidence.scores["prompts"]
    ranks = (-margins).argsort(1).argsort(1)
    return Decision(margins, (ranks < config.k) & (margins > config.threshold))
