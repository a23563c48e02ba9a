"""The part of the image tower that no class affects, and what it gives to every method."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.backbone.towers import ImageTower


@dataclass(frozen=True)
class Encoder:
    """Runs the first `depth` blocks. Its values are the next block's input or, after the last, the final tokens."""

    tower: ImageTower
    depth: int
    storable: bool  # whether the values are rounded to half precision, as the feature store keeps them

    @property
    def final(self) -> bool:
        return self.depth == len(self.tower.blocks)

    @property
    def shape(self) -> tuple[int, int]:
        if self.final:
            return 1 + self.tower.side**2, self.tower.output_width
        return self.tower.length, self.tower.width

    def encode(self, pixels: Tensor) -> Tensor:
        x = self.tower.blocks(self.tower.embed(pixels), stop=self.depth)
        values = self.tower.tokens(x).every if self.final else x
        return values.to(torch.float16 if self.storable else torch.float32)

    def features(self, pixels: Tensor) -> "Features":
        return Features(self, self.encode(pixels).float())


@dataclass(frozen=True)
class Features:
    """A batch of images. Most methods read `tokens`; one that prompts the later blocks goes on from `values`."""

    encoder: Encoder
    values: Tensor  # [B, *encoder.shape]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def tokens(self) -> Tokens:
        tower = self.encoder.tower
        if self.encoder.final:
            return Tokens(self.values, tower.grid)
        return tower.tokens(tower.blocks(self.values, self.encoder.depth))
