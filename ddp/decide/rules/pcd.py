"""Progressive confidence decoupling: a temperature that rises with the number of classes."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from ddp.base.numbers import logit
from ddp.base.settings import Settings
from ddp.decide.evidence import Decision, Evidence


class PcdConfig(Settings):
    tau_max: Annotated[float, Field(ge=1)] = 5.0
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.5
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.8


def temperatures(seen: Sequence[int], config: PcdConfig) -> list[float]:
    """τ after each task (Eq. 3), from the number of classes seen after each."""
    first = seen[0]
    last = seen[-1]
    return [1 + (config.tau_max - 1) * ((count - first) / (last - first or 1)) ** config.gamma for count in seen]


TITLE = "With PCD"
Config = PcdConfig


def decide(evidence: Evidence, config: PcdConfig) -> Decision:
    margins = evidence.scores["prompts"]
    tau = temperatures(evidence.seen, config)[evidence.task]
    return Decision(margins, margins > np.float64(tau * logit(config.threshold)))
