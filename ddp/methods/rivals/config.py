"""The settings of the methods that train inside the backbone. No torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ddp.base.settings import Settings

Schedule = Literal["constant", "cosine", "quarter_cosine"]
Share = Annotated[float, Field(gt=0, le=1)]


class PromptedConfig(Settings):
    enabled: bool = True
    epochs: PositiveInt = 5
    batch_size: PositiveInt = 16
    lr: PositiveFloat = 0.001
    schedule: Schedule = "constant"
    clip: PositiveFloat | None = None  # the greatest length of a step's gradient
    augment: bool = True  # random crops in training, and the centre afterwards; otherwise the whole image, squashed
    least_area: Share = 0.05  # of a random crop
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.8
    seed: NonNegativeInt = 0

    for_scoring = ("threshold",)


class L2pConfig(PromptedConfig):
    enabled: bool = False
    lr: PositiveFloat = 0.001875
    clip: PositiveFloat | None = 1.0
    pool: PositiveInt = 10  # prompts
    chosen: PositiveInt = 5  # of them for an image
    length: PositiveInt = 5
    pull: NonNegativeFloat = 0.1  # the weight with which the chosen keys are drawn to the query


class DualPromptConfig(PromptedConfig):
    enabled: bool = False
    batch_size: PositiveInt = 24
    lr: PositiveFloat = 0.0028125
    clip: PositiveFloat | None = 1.0
    general_length: PositiveInt = 5
    expert_length: PositiveInt = 5
    pull: NonNegativeFloat = 1.0


class CodaConfig(PromptedConfig):
    enabled: bool = False
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 128
    schedule: Schedule = "quarter_cosine"
    least_area: Share = 0.08
    pool: PositiveInt = 100  # components of a block, over all tasks
    length: PositiveInt = 4  # keys, and as many values
    orthogonality: NonNegativeFloat = 0.0


class MultiLaneConfig(PromptedConfig):
    enabled: bool = False
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 256
    lr: PositiveFloat = 0.05
    schedule: Schedule = "cosine"
    length: PositiveInt = 10  # selectors, and keys in a prefix
