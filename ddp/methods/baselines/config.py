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
    lr: PositiveFloat = 1e-3
    threshold: Probability = 0.5
    seed: NonNegativeInt = 0


class HeadsConfig(TrainedConfig):
    pooling: Literal["class"] = "class"


class FinetuneConfig(TrainedConfig):
    pass


class DistillConfig(TrainedConfig):
    weight: NonNegativeFloat = 1.0  # of the old classes' loss
    temperature: PositiveFloat = 2.0


class PseudoConfig(TrainedConfig):
    confidence: Probability = 0.5  # above which the previous model's word counts as a label


class ReplayConfig(TrainedConfig):
    per_class: PositiveInt = 20  # stored images
    batch: PositiveInt = 16  # of them in each step
    absent: NonNegativeFloat = 0.1  # the weight of a label that was never given, which is read as absent

    @property
    def title(self) -> str:
        return f"Replay, {self.per_class} a class"


class SmallReplayConfig(ReplayConfig):
    per_class: PositiveInt = 2


class AnalyticConfig(Settings):
    enabled: bool = False
    width: PositiveInt = 1024  # random features
    ridge: PositiveFloat = 10.0
    confidence: Probability = 0.5
    balance: NonNegativeFloat = 0.5  # a class weighs its number of positives to minus this power
    threshold: Probability = 0.4
    seed: NonNegativeInt = 0


class JointConfig(TrainedConfig):
    pooling: Pooling = "class"
