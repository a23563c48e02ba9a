"""The classes' t± on a backbone with a text tower."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ddp.backbone.towers import Backbone, TextTower
from ddp.base.errors import DDPError
from ddp.config import Config
from ddp.methods.prompts.config import PromptsConfig

PHRASES = ("a photo containing a", "a photo without a")
FIXED_SENTENCES = ("a photo of a {}.", "a photo.")


def polarities(config: PromptsConfig) -> slice:
    """The part of (positive, negative) that is in use."""
    return {"both": slice(0, 2), "positive": slice(0, 1), "negative": slice(1, 2)}[config.polarity]


def text_tower(backbone: Backbone, settings: Config) -> TextTower | None:
    """None where t± are learned as vectors: on an image-only backbone, or from prototypes if no setting needs text."""
    config = settings.prompts
    if not config.text and not config.visual and config.polarity == "negative":
        raise DDPError("prompts.polarity=negative needs prompts.text or prompts.visual: zero-shot CLIP has no prompts.")
    if not config.text:
        return backbone.text_tower("prompts.text=false")
    if config.text_init == "phrase":
        return backbone.text_tower("prompts.text_init=phrase")
    if (backbone.spec.text and settings.train.start == "random") or (config.sharing != "class" and not config.visual):
        return backbone.text_tower(f"prompts.sharing={config.sharing} without visual prompts")
    return None


class ClassTexts:
    """`[start] p₁…p_L name . [end]` for each class and polarity, or fixed sentences without text prompts."""

    def __init__(self, tower: TextTower, classes: Sequence[str], config: PromptsConfig) -> None:
        templates = (("{}.", "{}.") if config.text else FIXED_SENTENCES)[polarities(config)]
        texts = [template.format(name.replace("_", " ")) for name in classes for template in templates]
        embedded = tower.sentences(texts, config.length if config.text else 0)
        self.tower = tower
        self.sentences, self.ends = (part.unflatten(0, (len(classes), -1)) for part in embedded)

    def vectors(self, prompts: Tensor | None, classes: slice, forward: Callable[..., Tensor] | None = None) -> Tensor:
        """prompts [these classes or 1, S, L, W] → t [these classes, S, E]. `forward` is the tower's, compiled."""
        sentences, ends = self.sentences[classes], self.ends[classes]
        context = None if prompts is None else prompts.expand(len(ends), -1, -1, -1).flatten(0, 1)
        return (forward or self.tower)(sentences.flatten(0, 1), ends.flatten(), context).unflatten(0, ends.shape)

    @torch.no_grad()
    def constants(self, prompts: Tensor | None) -> Tensor:
        """Every class's t, one class at a time so that none depends on its neighbours' rounding."""
        count = len(self.ends)
        owned = [None] * count if prompts is None else prompts.expand(count, -1, -1, -1).split(1)
        return torch.cat([self.vectors(own, slice(index, index + 1)) for index, own in enumerate(owned)])
