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
    """It steps once an epoch."""
    clip: PositiveFloat | None = None
    """The greatest length of a step's gradient."""
    augment: bool = True
    """Trains on random crops and flips, and scores the centre. Otherwise the whole image is squashed."""
    least_area: Share = 0.05
    """The least share of an image in a crop."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.8
    seed: NonNegativeInt = 0

    for_scoring = ("threshold",)


class L2pConfig(PromptedConfig):
    enabled: bool = False
    lr: PositiveFloat = 0.001875
    clip: PositiveFloat | None = 1.0
    pool: PositiveInt = 10
    """The prompts to choose from."""
    chosen: PositiveInt = 5
    """The prompts for an image."""
    length: PositiveInt = 5
    pull: NonNegativeFloat = 0.1
    """The weight that draws the chosen keys to the image."""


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
    pool: PositiveInt = 100
    """A block's components, over all tasks."""
    length: PositiveInt = 4  # keys, and as many values
    orthogonality: NonNegativeFloat = 0.0
    """It is 0 in the authors' code, and 0.1 in their paper."""


class MultiLaneConfig(PromptedConfig):
    enabled: bool = False
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 256
    lr: PositiveFloat = 0.05
    schedule: Schedule = "cosine"
    length: PositiveInt = 10
    """For COCO the authors take 20, with `lr=0.015` and `batch_size=128`."""
