"""The sections of params.yaml, in its order. docs/parameters.md is made from their docstrings. No torch."""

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
    """A file in `data/`, or your own labelled images."""
    train_split: str = "auto"
    """`auto` takes `trainval` if there is also a `test`, and otherwise `train`."""
    eval_split: str = "auto"
    """`auto` takes `test`, or else `val`."""
    tune_split: Annotated[float, Field(gt=0, lt=1)] | str | None = Field(default=None, union_mode="left_to_right")
    """A split, or a share of the training images, on which τ_max, γ and the thresholds are chosen."""
    limit: PositiveInt | None = None
    """Keeps only so many images of each split."""
    classes: Annotated[list[str], Field(min_length=1)] | None = None
    """Keeps only the classes in this list."""


class ScenarioConfig(Settings):
    base: NonNegativeInt = 0
    """The classes in the first task; 0 means `increment`."""
    increment: PositiveInt = 4
    """The classes in each later task."""
    order: Literal["sorted", "shuffle"] | list[str] = "sorted"
    """The classes' order, which may be a list of them all."""
    disjoint: bool = False
    """Gives each training image to one task only."""
    unlabelled: Literal["auto", "keep", "drop"] = "auto"
    """What happens to images without a label. `auto` drops them on VOC, COCO and NUS-WIDE only."""
    seed: NonNegativeInt = 0
    """Seeds `shuffle` and `disjoint`."""
    tasks: dict[str, str] = Field(default_factory=dict)
    """The chain of tasks that `dvc.yaml` loops over. `ddp configure` writes it."""

    @property
    def name(self) -> str:
        return f"B{self.base}-C{self.increment}"


class BackboneConfig(Settings):
    name: str = "clip-b16"
    """Which pretrained network to use."""
    image_size: Annotated[int, Field(gt=0, le=1024)] | None = None
    """A multiple of the patch size, up to 1024. `null` is the checkpoint's own, but 224 for `dinov2-s` and
    `dinov2-b`."""
    regions: Annotated[int, Field(ge=2, le=256)] | None = None
    """So many regions replace an image's patches. It needs `fast`."""
    tiles: bool = False
    """Adds four tiles to each large image, for small things. It needs `fast`."""


class PromptsConfig(Settings):
    enabled: bool = True
    """`false` leaves DDP out, while another method runs."""
    text: bool = True
    """Whether text prompts are learned."""
    visual: bool = True
    """Whether visual prompts are learned."""
    length: Annotated[int, Field(gt=0, le=1024)] = 16
    """The vectors in a prompt. With the class name it must fit in 77 tokens, or SigLIP's 64."""
    blocks: str = "auto"
    """The prompted blocks as `FIRST-LAST`, counted from 1. `auto` takes the last five."""
    attach: Literal["interlayer", "prefix", "input"] = "interlayer"
    """How a visual prompt enters the tower."""
    sharing: Literal["class", "task", "global"] = "class"
    """What owns a pair of prompts."""
    polarity: Literal["both", "positive", "negative"] = "both"
    """Which of the pair are used."""
    text_init: Literal["random", "phrase"] = "random"
    """How text prompts start."""
    visual_init: Literal["auto", "random", "mean"] = "auto"
    """How visual prompts start. `auto` is `random` if the class vectors come from text, and otherwise `mean`."""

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
    """The passes over each task."""
    min_steps: NonNegativeInt = 0
    """A small task gets more epochs, until it has so many steps."""
    batch_size: PositiveInt = 8
    """The images in a step, over all processes."""
    drop_last: bool = False
    """Leaves out an epoch's incomplete batch, unless it is the only one."""
    one_optimizer: bool = False
    """Adam's step count goes on from task to task."""
    lr: PositiveFloat = 5.9e-4
    """The first task's learning rate."""
    later_lr: PositiveFloat = 5.9e-5
    """The later tasks' learning rate."""
    schedule: Literal["constant", "cosine"] = "constant"
    """The rate's course within a task."""
    augment: bool = True
    """Without augmentation, each image is encoded once and stored."""
    start: Literal["random", "prototype"] = "random"
    """`prototype` starts the class vectors from the gate's statistics."""
    loss: str = "bce"
    """A name in `ddp/extensions.yaml`: `bce`, `clamped_bce` or `asymmetric`."""
    seed: NonNegativeInt = 0
    """On one CPU machine, a seed always gives the same metrics."""


PAPERS_TRAINING = TrainConfig(drop_last=True, one_optimizer=True, loss="clamped_bce")


class GateConfig(Settings):
    enabled: bool = True
    """`false` leaves the decision to DDP alone."""
    ridge: PositiveFloat = 4.0
    """The image detector's regularisation."""
    blend: Annotated[float, Field(ge=0, le=1)] = 0.65
    """The patch detector's share of the score."""
    centre: float = 0.73
    """A class is present above this."""
    vote: Annotated[float, Field(ge=0)] = 0.1
    """The most that the prompts add or take away."""
    screen: float = 0.5
    """`--screen` skips the prompts at or below this."""
    partner: Annotated[float, Field(ge=0, le=1)] = 0.3
    """On two backbones, the share of the one without prompts."""
    partner_blend: Annotated[float, Field(ge=0, le=1)] | None = None
    """That backbone's `blend`, if it is to differ."""
    names: Annotated[float, Field(ge=0)] = 0.4
    """The weight of the names' vote."""

    def blend_of(self, on_partner: bool) -> float:
        return self.partner_blend if on_partner and self.partner_blend is not None else self.blend


class NamesConfig(Settings):
    enabled: bool = False
    """Lets class names vote in a new model, on a backbone with a text tower."""


class ZeroShotConfig(Settings):
    enabled: bool = False
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.35  # on the name's share

    for_scoring = ("threshold",)


class TeachingConfig(Settings):
    """The tagger's alone."""

    background: NonNegativeFloat = 300
    """How many photographs the shipped background counts as."""
    examples: PositiveInt = 2000
    """The most photographs whose features a model keeps."""
    quick: bool = False
    """Whether features are made quickly. A new model turns it on."""


class RuntimeConfig(Settings):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    """`auto` takes CUDA, else Apple's MPS, else the CPU. `cuda:N` names a GPU."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is `bf16` on CUDA and `fp32` elsewhere. On a CPU, `bf16` pays only with `avx512_bf16` or `amx_bf16`."""
    compile: Auto | bool = "auto"
    """`auto` compiles on CUDA, in stages that are long enough to repay it."""
    workers: Auto | NonNegativeInt = "auto"
    """The processes that load images. `auto` takes up to 14 with CUDA, and none elsewhere."""
    memory_gb: Auto | PositiveFloat = "auto"
    """The room for activations. `auto` is half of a GPU's memory, or 2."""
    cache_gb: NonNegativeFloat = 2.0
    """The most that `learn` and `predict` keep in the feature store, for one encoding."""
    processes: PositiveInt = 1
    """The processes on each machine."""
    nodes: PositiveInt = 1
    """The machines."""
    address: Annotated[str, Field(pattern=r"^\S+:\d+$")] | None = None
    """The first machine's `HOST:PORT`."""

    @model_validator(mode="after")
    def _nodes_can_meet(self) -> Self:
        if self.nodes > 1 and self.address is None:
            raise ValueError("several nodes need runtime.address=HOST:PORT, the first node's address")
        return self
