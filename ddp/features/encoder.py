"""The part of the image tower that no class affects, and what it gives to every method."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import ImageTower, Tokens
from ddp.features.regions import choose_region_count, cluster_patches
from ddp.features.tiles import FINER, TILES, cluster_views, merge_views
from ddp.sections import BackboneConfig


@dataclass(frozen=True)
class Encoder:
    """Runs the first `depth` blocks. Its values are the next block's input or, after the last, the final tokens."""

    tower: ImageTower
    depth: int
    storable: bool  # whether the values are rounded, as the feature store keeps them
    regions: int | None = None  # how many take the place of the final patches
    tiles: int = 0  # beside the whole picture, which only the final tokens can have

    @property
    def final(self) -> bool:
        return self.depth == len(self.tower.blocks)

    @property
    def shape(self) -> tuple[int, int]:
        if self.final:
            return 1 + math.prod(self.grid), self.tower.output_width
        return self.tower.length, self.tower.width

    @property
    def grid(self) -> tuple[int, int]:
        """Regions lie on no grid, and count as one row of patches."""
        side = self.tower.side * (FINER if self.tiles else 1)
        return (1, self.regions) if self.regions else (side, side)

    @property
    def stored_type(self) -> str:
        return "i1" if self.regions else "<f2"

    def encode(self, pixels: Tensor, boxes: Tensor | None = None) -> Tensor:
        """The values as they are stored. With tiles, it takes a batch of `Views`."""
        return self.finish(self.tower.blocks(self.tower.embed(pixels), stop=self.depth), boxes)

    def finish(self, x: Tensor, boxes: Tensor | None = None) -> Tensor:
        """The same, from the output of the last block that is run."""
        values = self.tower.tokens(x).every if self.final else x
        values = values.to(torch.float16 if self.storable else torch.float32)
        if self.tiles:
            assert boxes is not None
            views = Tokens(values.float().unflatten(0, (-1, 1 + self.tiles)), self.tower.grid)
            return cluster_views(views, boxes, self.regions) if self.regions else merge_views(views, boxes).every
        return cluster_patches(Tokens(values.float(), self.tower.grid), self.regions) if self.regions else values

    def decode(self, stored: Tensor) -> Tensor:
        values = stored.float()
        if self.regions:  # in place, since a whole library passes through here
            values *= 1 / values.norm(dim=-1, keepdim=True).clamp(min=1e-12)
        return values

    def features(self, pixels: Tensor, boxes: Tensor | None = None) -> "Features":
        return Features(self, self.decode(self.encode(pixels, boxes)))


def choose_index_encoder(tower: ImageTower, config: BackboneConfig) -> Encoder:
    """The one of a library's index, which keeps regions wherever they are fewer than the patches."""
    regions = config.regions or choose_region_count(tower, config.tiles)
    return Encoder(tower, len(tower.blocks), storable=True, regions=regions, tiles=TILES if config.tiles else 0)


@dataclass(frozen=True)
class Features:
    """A batch of images. Most methods read `tokens`; one that prompts the later blocks goes on from `values`."""

    encoder: Encoder
    values: Tensor  # [B, *encoder.shape]
    partner: "Features | None" = None  # the same images on the second backbone of A+B
    pixels: Tensor | None = None  # RGB from 0 to 255, [B, size, size, 3], unless the values come from the store

    def select(self, rows: slice) -> "Features":
        partner = self.partner and self.partner.select(rows)
        pixels = None if self.pixels is None else self.pixels[rows]
        return replace(self, values=self.values[rows], partner=partner, pixels=pixels)

    @cached_property
    def block_inputs(self) -> list[Tensor]:
        """Of each block that the encoder has not run, without any prompt."""
        blocks = self.encoder.tower.blocks
        inputs = [self.values]
        for index in range(self.encoder.depth, len(blocks) - 1):
            inputs.append(blocks[index](inputs[-1]))
        return inputs

    @cached_property
    def tokens(self) -> Tokens:
        tower = self.encoder.tower
        if self.encoder.final:
            return Tokens(self.values, self.encoder.grid)
        return tower.tokens(tower.blocks(self.values, self.encoder.depth))

    @property
    def region_tokens(self) -> Tokens:
        """As a library's index has them, whatever the encoder keeps."""
        count = choose_region_count(self.encoder.tower)
        if self.encoder.regions or not count:
            return self.tokens
        return Tokens(F.normalize(cluster_patches(self.tokens, count).float(), dim=-1), (1, count))
