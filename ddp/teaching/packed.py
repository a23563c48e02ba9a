"""Many photographs in little memory, which a class scores in one quick pass."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ddp.features.regions import quantised
from ddp.methods.names.method import COSINE_SCALE
from ddp.teaching.photos import Photos

CHUNK = 64  # photographs whose regions fit in the processor's cache as floats
KEPT = 16


@dataclass(frozen=True)
class Packed:
    """Some `rows` of arrays that are only ever added to. A part of them therefore costs no copy."""

    vocabulary: np.ndarray | None
    all_descriptors: Tensor
    all_regions: Tensor  # int8 [room, R, E]
    all_scales: Tensor  # [room, R], which make the regions unit vectors
    all_totals: Tensor  # [room, 1 + R]: what the whole vocabulary gets of each token, before the softmax divides
    rows: Tensor
    kept: dict[bytes, Tensor] = field(default_factory=dict)  # for `once`, with NaN for what is not yet computed

    @classmethod
    def empty(cls, room: int, regions: int, width: int, vocabulary: np.ndarray | None) -> Self:
        descriptors = torch.empty(room, 2 * width + 1)
        values = torch.empty(room, regions, width, dtype=torch.int8)
        scales = torch.empty(room, regions)
        return cls(vocabulary, descriptors, values, scales, torch.empty(room, 1 + regions), torch.arange(0))

    def extended(self, photos: Photos) -> Self:
        """`self` must be the whole so far."""
        new = slice(len(self), len(self) + len(photos))
        self.all_descriptors[new] = photos.descriptors
        self.all_regions[new] = quantised(photos.regions)
        values = self.all_regions[new].float()
        self.all_scales[new] = 1 / values.norm(dim=-1)
        if self.vocabulary is not None:
            tokens = torch.cat([photos.summaries[:, None], values * self.all_scales[new, :, None]], 1)
            self.all_totals[new] = (tokens @ torch.tensor(COSINE_SCALE * self.vocabulary.T)).exp().sum(-1)
        return replace(self, rows=torch.arange(new.stop))

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, rows: Tensor) -> Self:
        return replace(self, rows=self.rows[rows])

    def __getitem__(self, rows: Tensor) -> Photos:
        chosen = self.rows[rows]
        regions = self.all_regions.index_select(0, chosen).float().mul_(self.all_scales[chosen, :, None])
        return Photos(self.all_descriptors[chosen], regions)

    @cached_property
    def descriptors(self) -> Tensor:
        return self.all_descriptors.index_select(0, self.rows)

    @property
    def summaries(self) -> Tensor:
        return self.descriptors[:, : self.all_regions.shape[2]]

    @property
    def totals(self) -> Tensor:
        return self.all_totals[self.rows]

    def once(self, key: bytes, width: int, compute: Callable[[Self], Tensor]) -> Tensor:
        """What `compute` gives for each photograph, [N, width]. That is remembered for the last few keys."""
        known = self.kept.get(key)
        if known is None:
            if len(self.kept) >= KEPT:
                self.kept.clear()
            known = self.kept[key] = torch.full((len(self.all_scales), width), torch.nan)
        missing = known[self.rows, 0].isnan()
        if missing.any():
            known[self.rows[missing]] = compute(self.part(missing))
        return known[self.rows]

    def along(self, directions: Tensor) -> Tensor:
        """The buffers serve every chunk, since fresh memory would cost more than the products."""
        values = self.all_regions.new_empty(CHUNK, *self.all_regions.shape[1:])
        floats = values.float()
        parts = []
        for rows in self.rows.split(CHUNK):
            chosen = torch.index_select(self.all_regions, 0, rows, out=values[: len(rows)])
            parts.append(floats[: len(rows)].copy_(chosen) @ directions)
        scales = self.all_scales[self.rows]
        return torch.cat(parts) * (scales if directions.ndim == 1 else scales[..., None])


Scorable = Photos | Packed
