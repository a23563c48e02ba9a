"""The part of the image tower that no class affects."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ddp.backbone.towers import ImageTower
from ddp.base.errors import DDPError
from ddp.methods.prompts.config import PromptsConfig

PROMPTED_BLOCKS = 5


def prompted_blocks(config: PromptsConfig, depth: int) -> range:
    """Counted from 0. Empty, and past the last block, without visual prompts."""
    if not config.visual:
        return range(depth, depth)
    if config.attach == "input":
        return range(depth)
    if config.blocks == "auto":
        return range(max(0, depth - PROMPTED_BLOCKS), depth)
    numbers = [int(number) for number in config.blocks.split("-")]
    if numbers[-1] > depth:
        raise DDPError(f"prompts.blocks={config.blocks} should lie within 1-{depth}, this backbone's blocks.")
    return range(numbers[0] - 1, numbers[-1])


@dataclass(frozen=True)
class Encoder:
    """An image's features are the first prompted block's input or, with no such block, its final tokens."""

    tower: ImageTower
    config: PromptsConfig
    augment: bool  # whether training augments its images

    @property
    def blocks(self) -> range:
        return prompted_blocks(self.config, len(self.tower.blocks))

    @property
    def cached(self) -> bool:
        return not self.augment and self.blocks.start > 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.tower.tokens, self.tower.width if self.blocks else self.tower.output_width

    def features(self, data: Tensor) -> Tensor:
        """From pixels or from the cache, to the same values: what the cache would round is rounded."""
        if data.dtype == torch.uint8:
            x = self.tower.blocks(self.tower.embed(data), stop=self.blocks.start)
            data = x if self.blocks else self.tower.project(x)
            data = data.half() if self.cached else data
        return data.float()

    def tokens(self, features: Tensor) -> Tensor:
        """The unprompted final tokens, [B, N, E]."""
        return self.tower.project(self.tower.blocks(features, self.blocks.start)) if self.blocks else features

    def unprompted(self, data: Tensor) -> Tensor:
        return self.tokens(self.features(data))
