"""The sections of params.yaml, in its order. docs/parameters.md explains each key. No torch."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from ddp.base.settings import Auto, Settings


class DataConfig(Settings):
    path: str = "data/demo.yaml"
    train_split: str = "auto"
    eval_split: str = "auto"
    # The split on which settings are chosen, or the share of the training images to hold out for that.
    tune_split: Annotated[float, Field(gt=0, lt=1)] | str | None = Field(default=None, union_mode="left_to_right")
    limit: PositiveInt | None = None
    classes: Annotated[list[str], Field(min_length=1)] | None = None


class ScenarioConfig(Settings):
    base: NonNegativeInt = 0
    increment: PositiveInt = 4
    order: Literal["sorted", "shuffle"] | list[str] = "sorted"
    disjoint: bool = False
    unlabelled: Literal["auto", "keep", "drop"] = "auto"
    seed: NonNegativeInt = 0
    tasks: dict[str, str] = Field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"B{self.base}-C{self.increment}"


class BackboneConfig(Settings):
    name: str = "clip-b16"
    image_size: Annotated[int, Field(gt=0, le=1024)] | None = None
    regions: Annotated[int, Field(ge=2, le=256)] | None = None
    tiles: bool = False


class PromptsConfig(Settings):
    enabled: bool = True  # false leaves them out of an experiment
    text: bool = True
    visual: bool = True
    length: Annotated[int, Field(gt=0, le=1024)] = 16
    blocks: str = "auto"
    attach: Literal["interlayer", "prefix", "input"] = "interlayer"
    sharing: Literal["class", "task", "global"] = "class"
    polarity: Literal["both", "positive", "negative"] = "both"
    text_init: Literal["random", "phrase"] = "random"
    visual_init: Literal["auto", "random", "mean"] = "auto"

    @field_validator("blocks", mode="before")
    @classmethod
    def _range(cls, value: Any) -> str:
        text = "-".join(map(str, value)) if isinstance(value, list) else str(value)
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
        if text != "auto" and not (match and 1 <= int(match[1]) <= int(match[2] or match[1])):
            raise ValueError("should be auto, or FIRST-LAST counted from 1, such as 8-12")
        return text

    @property
    def polarities(self) -> slice:
        """The part of (positive, negative) that is in use."""
        return {"both": slice(0, 2), "positive": slice(0, 1), "negative": slice(1, 2)}[self.polarity]

    @property
    def zero_shot(self) -> bool:
        return not (self.text or self.visual)


class TrainConfig(Settings):
    epochs: PositiveInt = 20
    min_steps: NonNegativeInt = 0
    batch_size: PositiveInt = 8
    drop_last: bool = False  # whether an epoch leaves out its last batch, if that is not full
    one_optimizer: bool = False  # whether Adam's step count goes on from task to task
    lr: PositiveFloat = 5.9e-4
    later_lr: PositiveFloat = 5.9e-5
    schedule: Literal["constant", "cosine"] = "constant"
    augment: bool = True
    start: Literal["random", "prototype"] = "random"
    loss: str = "bce"  # a name in extensions.yaml
    seed: NonNegativeInt = 0


PAPERS_TRAINING = TrainConfig(drop_last=True, one_optimizer=True, loss="clamped_bce")


class GateConfig(Settings):
    enabled: bool = True
    ridge: PositiveFloat = 4.0
    blend: Annotated[float, Field(ge=0, le=1)] = 0.65
    centre: float = 0.73
    vote: Annotated[float, Field(ge=0)] = 0.1
    screen: float = 0.5
    partner: Annotated[float, Field(ge=0, le=1)] = 0.3
    partner_blend: Annotated[float, Field(ge=0, le=1)] | None = None  # None is `blend`
    names: Annotated[float, Field(ge=0)] = 0.4

    def blend_of(self, on_partner: bool) -> float:
        return self.partner_blend if on_partner and self.partner_blend is not None else self.blend


class NamesConfig(Settings):
    enabled: bool = False


class ZeroShotConfig(Settings):
    enabled: bool = False
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.35  # on the name's share

    for_scoring = ("threshold",)


class TeachingConfig(Settings):
    """The tagger's alone."""

    background: NonNegativeFloat = 300  # how many photographs the general background counts as, in a new model
    examples: PositiveInt = 2000  # the most photographs whose features a model keeps
    quick: bool = False  # whether regions are made quickly. A new model sets it, so that others keep their scores.


class RuntimeConfig(Settings):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: Auto | bool = "auto"
    workers: Auto | NonNegativeInt = "auto"
    memory_gb: Auto | PositiveFloat = "auto"
    cache_gb: NonNegativeFloat = 2.0
    processes: PositiveInt = 1
    nodes: PositiveInt = 1
    address: Annotated[str, Field(pattern=r"^\S+:\d+$")] | None = None

    @model_validator(mode="after")
    def _nodes_can_meet(self) -> Self:
        if self.nodes > 1 and self.address is None:
            raise ValueError("several nodes need runtime.address=HOST:PORT, the first node's address")
        return self
