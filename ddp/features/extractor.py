"""From images to their features: out of the store where it has them, and otherwise through the encoder into it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Encoder, Features
from ddp.features.fetching import Fetched, Fetcher, Stacked, stacked
from ddp.features.quick import quick_blocks
from ddp.features.store import Shelf

log = logging.getLogger(__name__)


@dataclass
class Extractor:
    """New features go to the first of `shelves` that takes them."""

    encoder: Encoder
    runtime: Runtime
    shelves: Sequence[Shelf] = ()
    partner: Self | None = None  # for the second backbone of A+B
    quick: bool = False  # for regions: whether it decodes JPEGs at a reduced size, and may use 8-bit products
    _reported: set[Path] = field(default_factory=set)

    @property
    def each(self) -> list[Self]:
        return [self, self.partner] if self.partner else [self]

    @cached_property
    def fetcher(self) -> Fetcher:
        sizes = [part.encoder.tower.size for part in self.each]
        return Fetcher(sizes, [part.shelves for part in self.each], reduced=self.quick)

    def holds(self, digest: str) -> bool:
        return all(any(digest in shelf for shelf in part.shelves) for part in self.each)

    def features(self, images: Sequence[Sequence[Fetched]]) -> Features:
        return self.features_of_stacked(stacked(images, len(self.each)))

    def features_of_stacked(self, batches: Sequence[Stacked]) -> Features:
        partner = self.partner.features_of_stacked(batches[1:]) if self.partner else None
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
            encoded = self._encode(self.runtime.to_device(batch.pixels))
            values[new] = encoder.decode(encoded)
            if self.shelves:
                self._keep([batch.digests[index] for index in new], encoded.numpy(force=True))
        return values

    def _encode(self, pixels: Tensor) -> Tensor:
        if not self.quick:
            return self.encoder.encode(pixels)
        tower = self.encoder.tower
        return self.encoder.finished(quick_blocks(tower)(tower.embed(pixels)))

    def _keep(self, digests: Sequence[str | None], encoded: np.ndarray) -> None:
        if not np.isfinite(encoded).all():
            raise DDPError("This backbone's tokens overflow half precision. Set train.augment=true to skip the store.")
        for digest, values in zip(digests, encoded, strict=True):
            for shelf in self.shelves:
                if digest is None or self._put(shelf, digest, values):
                    break

    def _put(self, shelf: Shelf, digest: str, values: np.ndarray) -> bool:
        kept = shelf.put(digest, values)
        if not kept and shelf.most and shelf.folder not in self._reported:
            self._reported.add(shelf.folder)
            log.warning("No more features are kept in %s, which %s.", shelf.folder.parent, shelf.refusal)
        return kept
