"""The classes' t± on a backbone with a text tower."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

import torch
from torch import Tensor

from ddp.backbone.spec import BackboneSpec
from ddp.backbone.text import TextTower
from ddp.base.errors import DDPError
from ddp.methods.prompts.config import PromptsConfig, TrainConfig

PHRASES = ("a photo containing a", "a photo without a")
FIXED_SENTENCES = ("a photo of a {}.", "a photo.")


class VectorOrigin(Enum):
    """Where a class's t± come from."""

    TEXT_PROMPTS = auto()
    FIXED_SENTENCES = auto()
    RANDOM_VECTORS = auto()
    PROTOTYPE_VECTORS = auto()

    @property
    def reads_text(self) -> bool:
        return self in (VectorOrigin.TEXT_PROMPTS, VectorOrigin.FIXED_SENTENCES)


def vector_origin(prompts: PromptsConfig, train: TrainConfig, spec: BackboneSpec) -> VectorOrigin:
    """A setting that needs the text tower comes before `train.start`."""
    if prompts.zero_shot and prompts.polarity == "negative":
        raise DDPError("prompts.polarity=negative needs prompts.text or prompts.visual: zero-shot CLIP has no prompts.")
    if not prompts.text:
        spec.require_text("prompts.text=false")
        return VectorOrigin.FIXED_SENTENCES
    if prompts.text_init == "phrase":
        spec.require_text("prompts.text_init=phrase")
        return VectorOrigin.TEXT_PROMPTS
    if prompts.sharing != "class" and not prompts.visual:
        spec.require_text(f"prompts.sharing={prompts.sharing} without visual prompts")
        return VectorOrigin.TEXT_PROMPTS
    if train.start == "prototype":
        return VectorOrigin.PROTOTYPE_VECTORS
    return VectorOrigin.TEXT_PROMPTS if spec.text else VectorOrigin.RANDOM_VECTORS


class ClassTexts:
    """`[start] p₁…p_L name . [end]` for each class and polarity, or fixed sentences without text prompts."""

    def __init__(self, tower: TextTower, classes: Sequence[str], config: PromptsConfig) -> None:
        templates = (("{}.", "{}.") if config.text else FIXED_SENTENCES)[config.polarities]
        texts = [template.format(name.replace("_", " ")) for name in classes for template in templates]
        embedded = tower.sentences(texts, config.length if config.text else 0)
        self.tower = tower
        self.sentences, self.ends = (part.unflatten(0, (len(classes), -1)) for part in embedded)

    def vectors(self, prompts: Tensor | None, classes: slice, forward: Callable[..., Tensor] | None = None) -> Tensor:
        """prompts [these classes or 1, S, L, W] → t [these classes, S, E]. `forward` is the tower's, compiled."""
        sentences = self.sentences[classes]
        ends = self.ends[classes]
        context = None if prompts is None else prompts.expand(len(ends), -1, -1, -1).flatten(0, 1)
        return (forward or self.tower)(sentences.flatten(0, 1), ends.flatten(), context).unflatten(0, ends.shape)

    @torch.no_grad()
    def constants(self, prompts: Tensor | None) -> Tensor:
        """Every class's t, one class at a time so that none depends on its neighbours' rounding."""
        count = len(self.ends)
        owned = [None] * count if prompts is None else prompts.expand(count, -1, -1, -1).split(1)
        return torch.cat([self.vectors(own, slice(index, index + 1)) for index, own in enumerate(owned)])
