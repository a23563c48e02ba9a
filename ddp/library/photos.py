"""The features of some photographs, in memory."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.layers import Linear
from ddp.backbone.towers import Tokens
from ddp.features.regions import quantise
from ddp.methods.gate.detectors import describe_images
from ddp.methods.names.method import COSINE_SCALE

OUTLINE = 4  # regions
SAME = 0.9999  # the cosine of two summaries that differ only by rounding
CHUNK = 128  # photographs whose regions fit in the processor's cache as floats


def digest_words(vectors: np.ndarray) -> bytes:
    return hashlib.sha256(vectors.tobytes()).digest()


@dataclass(frozen=True)
class Photos:
    """A library's are in 8 bits, with what a search by words would otherwise compute again and again."""

    descriptors: Tensor  # the gate's x, [N, 2E + 1]
    values: Tensor  # of the regions, [N, R, E]: unit vectors, or int8
    scales: Tensor | None = None  # which turn int8 values into unit vectors, [N, R]
    totals: Tensor | None = None  # what the general words get of each token before the softmax divides, [N, 1 + R]
    words: bytes | None = None  # the digest of those words
    rows: Tensor | None = None  # of `values`, which a selection does not copy

    @classmethod
    def from_tokens(cls, tokens: Tokens) -> Self:
        return cls(describe_images(tokens), tokens.patches)

    @classmethod
    def unpack(cls, values: np.ndarray) -> Self:
        """From 8-bit values, [N, 1 + R, E]."""
        return cls.from_tokens(Tokens(F.normalize(torch.tensor(values).float(), dim=-1), (1, values.shape[1] - 1)))

    @classmethod
    def from_values(cls, values: Tensor) -> Self:
        """The same, and they stay in 8 bits."""
        descriptors, scales = [], []
        for chunk in values.split(CHUNK):
            floats = chunk.float()
            scales.append(1 / floats.norm(dim=-1).clamp(min=1e-12))
            descriptors.append(describe_images(Tokens(floats.mul_(scales[-1][..., None]), (1, values.shape[1] - 1))))
        return cls(torch.cat(descriptors), values[:, 1:], torch.cat(scales)[:, 1:].contiguous())

    @classmethod
    def from_outlines(cls, outlines: np.ndarray, regions: int) -> Self:
        """Their few regions are repeated, so that they can be joined with whole photographs."""
        vectors = F.normalize(torch.tensor(outlines).float(), dim=-1)
        descriptors = F.pad(vectors[:, :2].flatten(1), (0, 1), value=1)
        return cls(descriptors, vectors[:, 2 + torch.arange(regions) % (outlines.shape[1] - 2)])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """As a copy, which is in 8 bits and has totals if all the parts do."""
        descriptors = torch.cat([part.descriptors for part in parts])
        scales = [part.scales for part in parts if part.scales is not None]
        if len(scales) < len(parts):
            return cls(descriptors, torch.cat([part.regions for part in parts]))
        joined = cls(descriptors, torch.cat([part._own_values for part in parts]), torch.cat(scales))
        totals = [part.totals for part in parts if part.totals is not None and part.words == parts[0].words]
        return replace(joined, totals=torch.cat(totals), words=parts[0].words) if len(totals) == len(parts) else joined

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, chosen: Tensor | slice) -> Self:
        scales, totals = (None if array is None else array[chosen] for array in (self.scales, self.totals))
        is_view = self.rows is None and isinstance(chosen, slice)
        values, rows = (self.values[chosen], None) if is_view else (self.values, self._rows[chosen])
        return type(self)(self.descriptors[chosen], values, scales, totals, self.words, rows)

    @property
    def _rows(self) -> Tensor:
        return torch.arange(self.values.shape[0]) if self.rows is None else self.rows

    @property
    def _own_values(self) -> Tensor:
        return self.values if self.rows is None else self.values.index_select(0, self.rows)

    @cached_property
    def regions(self) -> Tensor:
        return self._own_values if self.scales is None else self._own_values * self.scales[..., None]

    @property
    def summaries(self) -> Tensor:
        return self.descriptors[:, : self.values.shape[2]]

    def project(self, directions: Tensor) -> Tensor:
        """Each region's product with some directions, [E, C] → [N, R, C]"""
        if self.scales is None or not self:
            return self.regions @ directions
        multiply = Linear(directions.T, None, torch.float32)
        floats = torch.empty(CHUNK, *self.values.shape[1:])  # for every chunk: fresh memory costs more than products
        chunks: Iterable[Tensor] = self.values.split(CHUNK)
        if self.rows is not None:
            chunks = (self.values.index_select(0, own) for own in self.rows.split(CHUNK))
        return torch.cat([multiply(floats[: len(chunk)].copy_(chunk)) for chunk in chunks]).mul_(self.scales[..., None])

    def project_tokens(self, directions: Tensor, of_regions: Tensor | None = None) -> Tensor:
        """The same with the summary first, [N, 1 + R, C]. The regions' products may be known already."""
        of_regions = self.project(directions) if of_regions is None else of_regions
        return torch.cat([(self.summaries @ directions)[:, None], of_regions], 1)

    def sum_words(self, vocabulary: np.ndarray) -> Tensor:
        """For `totals`."""
        return self.project_tokens(torch.tensor(COSINE_SCALE * vocabulary.T)).exp().sum(-1)

    def pick(self, places: Tensor, rows: Tensor | None = None) -> Tensor:
        """Some regions of each photograph, or of those in `rows`, [N, C] → [N, C, E]"""
        own = (torch.arange(self.descriptors.shape[0]) if rows is None else rows)[:, None]
        picked = self.values[own if self.rows is None else self.rows[own], places]
        return picked if self.scales is None else picked * self.scales[own, places][..., None]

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
