"""The baselines' sections of the settings. The defaults were chosen by benchmarks.baselines. No torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ddp.base.settings import Settings

Probability = Annotated[float, Field(gt=0, lt=1)]
Pooling = Literal["shared", "class"]


class TrainedConfig(Settings):
    enabled: bool = False
    pooling: Pooling = "shared"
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
    weight: NonNegativeFloat = 1.0  # of the old classes' loss
    temperature: PositiveFloat = 2.0


class PseudoConfig(TrainedConfig):
    lr: PositiveFloat = 4e-3
    threshold: Probability = 0.98
    confidence: Probability = 0.4  # above which the previous model's word counts as a label


class ReplayConfig(TrainedConfig):
    threshold: Probability = 0.8
    per_class: PositiveInt = 20  # stored images
    batch: PositiveInt = 16  # of them in each step
    absent: NonNegativeFloat = 0.003  # the weight of a label that was never given, which is read as absent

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
    width: PositiveInt = 512  # random features
    ridge: PositiveFloat = 3.0
    confidence: Probability = 0.9
    balance: NonNegativeFloat = 0.25  # a class weighs its number of positives to minus this power
    threshold: Probability = 0.15
    seed: NonNegativeInt = 0

    for_scoring = ("threshold",)


class JointConfig(TrainedConfig):
    threshold: Probability = 0.3
    pooling: Pooling = "class"
