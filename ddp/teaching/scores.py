"""The scores of taught classes: about 1 for a typical example, and present above the class's own threshold."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ddp.methods.names.method import COSINE_SCALE, SYNONYM
from ddp.teaching.detector import Detector
from ddp.teaching.evidence import Evidence
from ddp.teaching.packed import Packed, Scorable
from ddp.teaching.photos import Photos


class WordShares(nn.Module):
    """From 0 to 1: how much of a photograph goes to each class's words, against the vocabulary alone."""

    def __init__(self, vectors: np.ndarray, vocabulary: np.ndarray, with_regions: bool) -> None:
        super().__init__()
        words = np.concatenate([vectors, vocabulary])
        self.words = nn.Buffer(torch.tensor(COSINE_SCALE * words.T).contiguous())  # transposed, it is 3 times as slow
        self.class_count = len(vectors)
        self.rivals = nn.Buffer(torch.tensor(vocabulary @ vectors.T < SYNONYM).float())
        self.known_vocabulary = vocabulary
        self.with_regions = with_regions

    @property
    def vectors(self) -> Tensor:
        return self.words[:, : self.class_count]

    @property
    def vocabulary(self) -> Tensor:
        return self.words[:, self.class_count :]

    def of_tokens(self, tokens: Tensor) -> Tensor:
        gains = (tokens @ self.words).exp()
        own = gains[..., : self.class_count]
        return own / (own + gains[..., self.class_count :] @ self.rivals)

    def at_most(self, photos: Photos) -> Tensor:
        """A limit to the shares, for a fraction of the work: the rivals get at least what their mean vector would."""
        rival_count = self.rivals.sum(0)
        against = self.vocabulary @ self.rivals / rival_count.clamp(min=1) - self.vectors
        return self._of_photos(photos, lambda tokens: 1 / (1 + rival_count * (tokens @ against).exp()))

    def _of_photos(self, photos: Photos, of_tokens: Callable[[Tensor], Tensor]) -> Tensor:
        shares = of_tokens(photos.summaries)
        return (shares + of_tokens(photos.regions).amax(1)) / 2 if self.with_regions else shares

    def _of_packed(self, photos: Packed) -> Tensor:
        """The rivals are the vocabulary's known total, less the few synonyms."""
        synonyms = (self.rivals == 0).any(1)
        words = torch.cat([self.vectors, self.vocabulary[:, synonyms]], 1)
        gains = torch.cat([(photos.summaries @ words)[:, None], photos.along(words)], 1).exp()
        own, alike = gains.tensor_split([self.class_count], -1)
        rivals = photos.totals[..., None] - alike @ (1 - self.rivals[synonyms])
        shares = own / (own + rivals.clamp(min=0))
        return (shares[:, 0] + shares[:, 1:].amax(1)) / 2 if self.with_regions else shares[:, 0]

    def forward(self, photos: Scorable) -> Tensor:
        if isinstance(photos, Packed):
            if photos.vocabulary is not None and np.array_equal(photos.vocabulary, self.known_vocabulary):
                return photos.once(self.vectors.numpy().tobytes(), self.class_count, self._of_packed)
            photos = photos[torch.arange(len(photos))]
        return self._of_photos(photos, self.of_tokens)


class Taught(nn.Module):
    """No class's score depends on another class."""

    def __init__(self, classes: Sequence[Evidence], vocabulary: np.ndarray | None, with_regions: bool) -> None:
        super().__init__()

        def stacked(name: str) -> Tensor:
            return torch.tensor(np.stack([evidence.detector[name] for evidence in classes], -1))

        self.w = nn.Buffer(stacked("w"))
        self.u = nn.Buffer(stacked("u"))
        self.offset = nn.Buffer(stacked("offset"))
        self.weight = nn.Buffer(stacked("weight"))
        self.word_weight = nn.Buffer(stacked("word_weight"))
        self.threshold = nn.Buffer(stacked("threshold"))
        self.shares = None
        if vocabulary is not None:
            wordless = np.zeros_like(vocabulary[0])
            vectors = np.stack([wordless if evidence.vector is None else evidence.vector for evidence in classes])
            self.shares = WordShares(vectors, vocabulary, with_regions)

    def forward(self, photos: Scorable) -> Tensor:
        """Less the threshold, [N, C]"""
        scores = Detector(self.w, self.u, self.offset, self.weight)(photos)
        if self.shares is not None:
            scores = scores + self.word_weight * self.shares(photos)
        return scores - self.threshold

    def maps(self, patches: Tensor) -> Tensor:
        """Each patch's part in each class's score, [N, P, E] → [N, P, C]"""
        parts = self.weight * (patches @ self.u - self.offset).relu()
        if self.shares is not None and self.shares.with_regions:
            parts = parts + self.word_weight * self.shares.of_tokens(patches) / 2
        return parts
