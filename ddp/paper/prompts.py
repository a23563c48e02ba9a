"""The prompts. Each class has a positive and a negative one in each tower, and nothing else is learned."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ddp.backbone.text import TextTower
from ddp.backbone.towers import ImageTower, Tokens


class ClassTexts:
    """The text tower reads `[start] p₁ … p_L name . [end]` for each class and polarity."""

    def __init__(
        self, tower: TextTower, classes: Sequence[str], length: int, templates: Sequence[str] = ("{}.", "{}.")
    ) -> None:
        texts = [template.format(name.replace("_", " ")) for name in classes for template in templates]
        self.tower = tower
        self.sentences, self.ends = (part.unflatten(0, (len(classes), -1)) for part in tower.sentences(texts, length))

    def encode(self, prompts: Tensor | None, classes: slice, forward: Callable[..., Tensor] | None = None) -> Tensor:
        """prompts [C, 2, L, W] → t± [C, 2, E], for some of the classes. `forward` is the tower's own, compiled."""
        sentences = self.sentences[classes]
        ends = self.ends[classes]
        context = None if prompts is None else prompts.expand(len(ends), -1, -1, -1).flatten(0, 1)
        return (forward or self.tower)(sentences.flatten(0, 1), ends.flatten(), context).unflatten(0, ends.shape)

    @torch.no_grad()
    def encode_each(self, prompts: Tensor | None) -> Tensor:
        """Every class's t±, one class at a time so that none depends on its neighbours' rounding."""
        count = len(self.ends)
        owned = [None] * count if prompts is None else prompts.expand(count, -1, -1, -1).split(1)
        return torch.cat([self.encode(own, slice(index, index + 1)) for index, own in enumerate(owned)])


def encode_images(tower: ImageTower, blocks: range, x: Tensor, qkv: Tensor | None, prompts: Tensor) -> Tokens:
    """Interlayer prompting: each of `blocks` attends to the same prompt, and drops that prompt's outputs.

    x [B, N, W] enters the first of these blocks, where all prompts share its queries, keys and values, `qkv`.
    prompts [C, 2, L, W] → v± [C, 2, B, N, E]
    """
    every_prompt = prompts.flatten(0, 1)
    x = tower.blocks[blocks.start](x[None], every_prompt, None if qkv is None else qkv[None])
    for index in blocks[1:]:
        x = tower.blocks[index](x, every_prompt)
    return tower.tokens(tower.blocks(x, blocks.stop).unflatten(0, prompts.shape[:2]))
