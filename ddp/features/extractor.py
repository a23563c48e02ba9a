"""From images to their features: out of the store where it has them, and otherwise through the encoder into it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Encoder, Features
from ddp.features.fetching import Fetched, Fetcher, Stacked, stack
from ddp.features.probe import open_cache
from ddp.features.quick import choose_blocks
from ddp.features.store import FeatureCache
from ddp.features.tiles import lacks_tiles

log = logging.getLogger(__name__)


@dataclass
class Extractor:
    """New features go to the first of `caches` that takes them."""

    encoder: Encoder
    runtime: Runtime
    caches: Sequence[FeatureCache] = ()
    partner: Self | None = None  # for the second backbone of A+B
    quick: bool = False  # for regions: whether it decodes JPEGs at a reduced size, and may use 8-bit products
    _reported: set[Path] = field(default_factory=set)

    @property
    def each(self) -> list[Self]:
        return [self, self.partner] if self.partner else [self]

    @cached_property
    def fetcher(self) -> Fetcher:
        sizes = [part.encoder.tower.size for part in self.each]
        return Fetcher(sizes, [part.caches for part in self.each], self.quick, self.encoder.tiles)

    def holds(self, digest: str) -> bool:
        return all(any(digest in cache for cache in part.caches) for part in self.each)

    def features(self, images: Sequence[Sequence[Fetched]]) -> Features:
        return self.extract_stacked(stack(images, len(self.each)))

    def extract_stacked(self, batches: Sequence[Stacked]) -> Features:
        partner = self.partner.extract_stacked(batches[1:]) if self.partner else None
        return Features(self.encoder, self._values(batches[0]), partner)

    @torch.no_grad()
    def _values(self, batch: Stacked) -> Tensor:
        encoder = self.encoder
        if batch.stored and all(batch.stored):
            return encoder.decode(self.runtime.to_device(batch.values))
        values = torch.empty(len(batch.stored), *encoder.shape, device=self.runtime.device)
        known = [index for index, stored in enumerate(batch.stored) if stored]
        new = [index for index, stored in enumerate(batch.stored) if not stored]
        if known:
            values[known] = encoder.decode(self.runtime.to_device(batch.values))
        if new:
            encoded = self._encode(self.runtime.to_device(batch.pixels), self.runtime.to_device(batch.boxes))
            values[new] = encoder.decode(encoded)
            if self.caches:
                self._keep([batch.digests[index] for index in new], encoded.numpy(force=True))
        return values

    def _run_blocks(self, pixels: Tensor) -> Tensor:
        tower = self.encoder.tower
        x = tower.embed(pixels)
        return choose_blocks(tower)(x) if self.quick else tower.blocks(x, stop=self.encoder.depth)

    def _encode(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        if not self.encoder.tiles:
            return self.encoder.finish(self._run_blocks(pixels))
        # The views of a photograph without tiles are all the same, so only its first goes through the blocks.
        is_own = ((torch.arange(pixels.shape[1], device=pixels.device) == 0) | ~lacks_tiles(boxes)[:, None]).flatten()
        states = torch.cat([self._run_blocks(views) for views in pixels.flatten(0, 1)[is_own].split(len(pixels))])
        return self.encoder.finish(states[is_own.cumsum(0) - 1], boxes)

    def _keep(self, digests: Sequence[str | None], encoded: np.ndarray) -> None:
        if not np.isfinite(encoded).all():
            raise DDPError("This backbone's tokens overflow half precision. Set train.augment=true to skip the store.")
        for digest, values in zip(digests, encoded, strict=True):
            for cache in self.caches:
                if digest is None or cache.put(digest, values):
                    break
                if cache.most and cache.folder not in self._reported:
                    self._reported.add(cache.folder)
                    log.warning("No more features are kept in %s, which %s.", cache.folder.parent, cache.refusal)


def make_partner_encoder(backbone: Backbone, encoder: Encoder) -> Encoder | None:
    if backbone.partner is None:
        return None
    tower = backbone.partner.image
    return Encoder(tower, len(tower.blocks), encoder.storable, encoder.regions, encoder.tiles)


def open_extractor(
    backbone: Backbone, encoder: Encoder, runtime: Runtime, reserve: float, most: float = math.inf, quick: bool = False
) -> Extractor:
    """Each cache may grow to `most` bytes, while `reserve` bytes of the disk stay free."""
    caches = [open_cache(encoder, backbone.spec, runtime, most, reserve, quick)] if encoder.storable else []
    second = make_partner_encoder(backbone, encoder)
    partner = None
    if backbone.partner and second:
        partner = open_extractor(backbone.partner, second, runtime, reserve, most, quick)
    return Extractor(encoder, runtime, caches, partner, quick)
