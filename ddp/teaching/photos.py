"""Some photographs in memory, as the fit of a class reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.features.regions import quantised
from ddp.methods.gate.detectors import descriptor

OUTLINE = 4  # regions
SAME = 0.9999  # the cosine of two summaries that differ only by rounding


@dataclass(frozen=True)
class Photos:
    descriptors: Tensor  # the gate's x, [N, 2E + 1]
    regions: Tensor  # [N, R, E]

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        return cls(descriptor(tokens), tokens.patches)

    @classmethod
    def unpacked(cls, values: np.ndarray) -> Self:
        """From 8-bit values, [N, 1 + R, E]."""
        return cls.of(Tokens(F.normalize(torch.tensor(values).float(), dim=-1), (1, values.shape[1] - 1)))

    @classmethod
    def from_outlines(cls, outlines: np.ndarray, regions: int) -> Self:
        """Their few regions are repeated, so that they can be joined with whole photographs."""
        vectors = F.normalize(torch.tensor(outlines).float(), dim=-1)
        descriptors = F.pad(vectors[:, :2].flatten(1), (0, 1), value=1)
        return cls(descriptors, vectors[:, 2 + torch.arange(regions) % (outlines.shape[1] - 2)])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(torch.cat([part.descriptors for part in parts]), torch.cat([part.regions for part in parts]))

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.descriptors[rows], self.regions[rows])

    def part(self, rows: Tensor) -> Self:
        return self[rows]

    def along(self, directions: Tensor) -> Tensor:
        """Each region's product with one direction [E] or several [E, C]."""
        return self.regions @ directions

    @property
    def summaries(self) -> Tensor:
        return self.descriptors[:, : self.regions.shape[2]]

    def apart_from(self, others: Self) -> Self:
        """Without the photographs that are among `others`, as their summaries tell."""
        return self[~(self.summaries @ others.summaries.T > SAME).any(1)]

    def pooled(self, weights: Tensor) -> Tensor:
        """[N, R] → [N, E]"""
        return (weights[:, None] @ self.regions)[:, 0]

    def packed(self) -> np.ndarray:
        return quantised(torch.cat([self.summaries[:, None], self.regions], 1)).numpy()

    def outlines(self, direction: Tensor) -> np.ndarray:
        """All that one class needs of them: the descriptor, and the regions furthest along `direction`."""
        best = (self.regions @ direction).topk(min(OUTLINE, self.regions.shape[1]), 1).indices
        regions = self.regions.take_along_dim(best[..., None], 1)
        return quantised(torch.cat([self.descriptors[:, :-1].unflatten(1, (2, -1)), regions], 1)).numpy()
