"""The baselines' sections of the settings. The defaults were chosen by benchmarks.baselines. No torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ddp.base.settings import Settings

Probability = Annotated[float, Field(gt=0, lt=1)]
Pooling = Literal["shared", "class"]


class TrainedConfig(Settings):
    enabled: bool = False
    pooling: Pooling = "shared"
    """With `shared`, 16 learned queries pool the patches for all classes. With `class`, each class pools its own,
    as `heads` always does."""
    epochs: PositiveInt = 6
    lr: PositiveFloat = 2e-3
    threshold: Probability = 0.5
    seed: NonNegativeInt = 0

    for_scoring = ("threshold",)


class HeadsConfig(TrainedConfig):
    lr: PositiveFloat = 4e-3
    threshold: Probability = 0.9
    pooling: Literal["class"] = "class"


class FinetuneConfig(TrainedConfig):
    epochs: PositiveInt = 2
    lr: PositiveFloat = 3e-5
    threshold: Probability = 0.05


class DistillConfig(TrainedConfig):
    epochs: PositiveInt = 12
    threshold: Probability = 0.95
    weight: NonNegativeFloat = 1.0
    """The weight of the old classes' loss."""
    temperature: PositiveFloat = 2.0
    """The temperature of that loss."""


class PseudoConfig(TrainedConfig):
    lr: PositiveFloat = 4e-3
    threshold: Probability = 0.98
    confidence: Probability = 0.4
    """Above this, the previous model's output counts as a label."""


class ReplayConfig(TrainedConfig):
    threshold: Probability = 0.8
    per_class: PositiveInt = 20
    """The stored images of a class."""
    batch: PositiveInt = 16
    """The stored images in a step."""
    absent: NonNegativeFloat = 0.003
    """A stored image lacks the labels of other tasks. They count as absent, with this weight."""

    @property
    def title(self) -> str:
        return f"Replay, {self.per_class} a class"


class SmallReplayConfig(ReplayConfig):
    epochs: PositiveInt = 12
    threshold: Probability = 0.99
    per_class: PositiveInt = 2
    batch: PositiveInt = 4
    absent: NonNegativeFloat = 0.0


class AnalyticConfig(Settings):
    enabled: bool = False
    width: PositiveInt = 512
    """The number of random features."""
    ridge: PositiveFloat = 3.0
    confidence: Probability = 0.9
    balance: NonNegativeFloat = 0.25
    """The power of a class's rarity in an image's weight."""
    threshold: Probability = 0.15
    seed: NonNegativeInt = 0

    for_scoring = ("threshold",)


class JointConfig(TrainedConfig):
    threshold: Probability = 0.3
    pooling: Pooling = "class"
