"""Progressive confidence decoupling: a temperature that rises with the number of classes. No torch."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ddp.base.settings import Settings


class PcdConfig(Settings):
    tau_max: Annotated[float, Field(ge=1)] = 5.0
    """The last task's temperature. 1 turns PCD off."""
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.5
    """A lower value, above 0 and up to 1, lets the temperature rise sooner."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.8
    """A class is present above this probability."""


def compute_temperatures(seen: Sequence[int], config: PcdConfig) -> list[float]:
    """τ after each task (Eq. 3), from the number of classes seen after each."""
    first = seen[0]
    last = seen[-1]
    return [1 + (config.tau_max - 1) * ((count - first) / (last - first or 1)) ** config.gamma for count in seen]


def compute_least_margin(tau: float, config: PcdConfig) -> float:
    """A class is present where σ(Δ/τ) > threshold, which is where Δ is above this."""
    return tau * math.log(config.threshold / (1 - config.threshold))
