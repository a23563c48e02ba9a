"""The features of some photographs, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Tokens
from ddp.features.regions import quantise
from ddp.methods.gate.detectors import describe_images
from ddp.methods.names.method import COSINE_SCALE

OUTLINE = 4  # regions
SAME = 0.9999  # the cosine of two summaries that differ only by rounding
CHUNK = 64  # photographs whose regions fit in the processor's cache as floats


@dataclass(frozen=True)
class Photos:
    """A whole library is held in 8 bits, with what a search by words would otherwise compute again and again."""

    descriptors: Tensor  # the gate's x, [N, 2E + 1]
    values: Tensor  # of the regions, [N, R, E]: unit vectors, or int8
    scales: Tensor | None = None  # which turn int8 values into unit vectors, [N, R]
    totals: Tensor | None = None  # what all of `vocabulary` gets of each token before the softmax divides, [N, 1 + R]
    vocabulary: np.ndarray | None = None

    @classmethod
    def from_tokens(cls, tokens: Tokens) -> Self:
        return cls(describe_images(tokens), tokens.patches)

    @classmethod
    def unpack(cls, values: np.ndarray) -> Self:
        """From 8-bit values, [N, 1 + R, E]."""
        return cls.from_tokens(Tokens(F.normalize(torch.tensor(values).float(), dim=-1), (1, values.shape[1] - 1)))

    @classmethod
    def from_outlines(cls, outlines: np.ndarray, regions: int) -> Self:
        """Their few regions are repeated, so that they can be joined with whole photographs."""
        vectors = F.normalize(torch.tensor(outlines).float(), dim=-1)
        descriptors = F.pad(vectors[:, :2].flatten(1), (0, 1), value=1)
        return cls(descriptors, vectors[:, 2 + torch.arange(regions) % (outlines.shape[1] - 2)])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(torch.cat([part.descriptors for part in parts]), torch.cat([part.regions for part in parts]))

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """A slice costs no copy."""
        chosen = rows if isinstance(rows, slice) else torch.arange(len(self))[rows]

        def select(array: Tensor) -> Tensor:
            return array[chosen] if isinstance(chosen, slice) else array.index_select(0, chosen)

        scales, totals = (None if array is None else select(array) for array in (self.scales, self.totals))
        return type(self)(select(self.descriptors), select(self.values), scales, totals, self.vocabulary)

    @cached_property
    def regions(self) -> Tensor:
        return self.values if self.scales is None else self.values * self.scales[..., None]

    @property
    def summaries(self) -> Tensor:
        return self.descriptors[:, : self.values.shape[2]]

    def project(self, directions: Tensor) -> Tensor:
        """Each region's product with one direction [E], or with several [E, C]."""
        if self.scales is None:
            return self.values @ directions
        floats = self.values[:CHUNK].float()  # for every chunk, since fresh memory would cost more than the products
        rows = directions.t().contiguous()  # with a few directions, this layout is four times as fast
        products = torch.cat([F.linear(floats[: len(chunk)].copy_(chunk), rows) for chunk in self.values.split(CHUNK)])
        return products * (self.scales if directions.ndim == 1 else self.scales[..., None])

    def project_tokens(self, directions: Tensor) -> Tensor:
        """The same with the summary first, [N, 1 + R, C]"""
        return torch.cat([(self.summaries @ directions)[:, None], self.project(directions)], 1)

    def sum_words(self, vocabulary: np.ndarray) -> Tensor:
        """For `totals`."""
        return self.project_tokens(torch.tensor(COSINE_SCALE * vocabulary.T)).exp().sum(-1)

    def pick(self, places: Tensor) -> Tensor:
        """Some regions of each photograph, [N, C] → [N, C, E]"""
        picked = self.values[torch.arange(self.values.shape[0])[:, None], places]
        return picked if self.scales is None else picked * self.scales.gather(1, places)[..., None]

    def exclude(self, others: Self) -> Self:
        """Without the photographs that are among `others`, as their summaries tell."""
        return self[~(self.summaries @ others.summaries.T > SAME).any(1)]

    def pool(self, weights: Tensor) -> Tensor:
        """[N, R] → [N, E]"""
        return (weights[:, None] @ self.regions)[:, 0]

    def pack(self) -> np.ndarray:
        return quantise(torch.cat([self.summaries[:, None], self.regions], 1)).numpy()

    def outline(self, direction: Tensor) -> np.ndarray:
        """All that one class needs of them: the descriptor, and the regions furthest along `direction`."""
        best = (self.regions @ direction).topk(min(OUTLINE, self.regions.shape[1]), 1).indices
        return quantise(torch.cat([self.descriptors[:, :-1].unflatten(1, (2, -1)), self.pick(best)], 1)).numpy()
