"""The sections of params.yaml. The defaults are the paper's; docs/parameters.md explains each key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from ddp.base.settings import Settings

Auto = Literal["auto"]
Probability = Annotated[float, Field(gt=0, lt=1)]


class DataConfig(Settings):
    path: str = "data/demo.yaml"
    train_split: str = "auto"
    eval_split: str = "auto"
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


class PromptsConfig(Settings):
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


class TrainConfig(Settings):
    epochs: PositiveInt = 20
    min_steps: NonNegativeInt = 0
    batch_size: PositiveInt = 8
    lr: PositiveFloat = 5.9e-4
    later_lr: PositiveFloat = 5.9e-5
    schedule: Literal["constant", "cosine"] = "constant"
    augment: bool = True
    start: Literal["random", "prototype"] = "random"
    loss: Literal["bce", "asymmetric"] = "bce"
    seed: NonNegativeInt = 0


class PcdConfig(Settings):
    tau_max: Annotated[float, Field(ge=1)] = 5.0
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.5
    threshold: Probability = 0.8


class GateConfig(Settings):
    enabled: bool = True
    ridge: PositiveFloat = 4.0
    blend: Annotated[float, Field(ge=0, le=1)] = 0.65
    centre: float = 0.73
    vote: Annotated[float, Field(ge=0)] = 0.1
    screen: float = 0.5


class RuntimeConfig(Settings):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: Auto | bool = "auto"
    workers: Auto | NonNegativeInt = "auto"
    memory_gb: Auto | PositiveFloat = "auto"
    processes: PositiveInt = 1
    nodes: PositiveInt = 1
    address: Annotated[str, Field(pattern=r"^\S+:\d+$")] | None = None

    @model_validator(mode="after")
    def _nodes_can_meet(self) -> Self:
        if self.nodes > 1 and self.address is None:
            raise ValueError("several nodes need runtime.address=HOST:PORT, the first node's address")
        return self


class Config(Settings):
    data: DataConfig = DataConfig()
    scenario: ScenarioConfig = ScenarioConfig()
    backbone: BackboneConfig = BackboneConfig()
    prompts: PromptsConfig = PromptsConfig()
    train: TrainConfig = TrainConfig()
    pcd: PcdConfig = PcdConfig()
    gate: GateConfig = GateConfig()
    runtime: RuntimeConfig = RuntimeConfig()
