"""Words as vectors of a backbone's text tower, and their shares of a photograph."""

import hashlib

import numpy as np
import torch
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.features.store import FeatureCache, locate_notes
from ddp.library.photos import Photos
from ddp.methods.names.method import COSINE_SCALE, SYNONYM, VOCABULARY, embed_names, embed_vocabulary

MAX_WORDS = 300  # characters


def check_words(words: str) -> None:
    if not 0 < len(words.strip()) <= MAX_WORDS:
        raise DDPError(f"The words to look for must have from 1 to {MAX_WORDS} characters.")


def embed_words(backbone: Backbone, words: str) -> np.ndarray:
    check_words(words)
    return embed_names(backbone, [words])[0]


def load_vocabulary(backbone: Backbone) -> np.ndarray:
    """They take seconds, so they are kept. One word is embedded anew, to tell that the tower is still the same."""
    text = VOCABULARY.read_text("utf-8")
    first = embed_vocabulary(backbone, most=1)[0]
    cache = FeatureCache(locate_notes(), (len(text.splitlines()), len(first)), "<f4")
    digest = hashlib.sha256(f"{backbone.spec.fingerprint} {backbone.dtype} {text}".encode()).hexdigest()
    vectors = cache.get(digest)
    if vectors is None or vectors[0] @ first < 0.999:
        vectors = embed_vocabulary(backbone)
        cache.put(digest, vectors)
    return vectors


class WordShares(nn.Module):
    """From 0 to 1: how much of a photograph goes to each class's words, against the other words of a vocabulary."""

    def __init__(self, vectors: np.ndarray, vocabulary: np.ndarray, with_regions: bool) -> None:
        super().__init__()
        is_synonym = vocabulary @ vectors.T >= SYNONYM
        synonyms = is_synonym.any(1)
        self.vocabulary = vocabulary
        self.with_regions = with_regions
        self.class_count = len(vectors)
        self.every_word = nn.Buffer(torch.tensor(COSINE_SCALE * vocabulary.T).contiguous())
        self.own_words = nn.Buffer(torch.tensor(COSINE_SCALE * np.r_[vectors, vocabulary[synonyms]].T).contiguous())
        self.is_synonym = nn.Buffer(torch.tensor(is_synonym[synonyms]).float())
        self.is_rival = nn.Buffer(torch.tensor(~is_synonym).float())

    def share_tokens(self, photos: Photos) -> Tensor:
        """[N, 1 + R, C]"""
        own, synonyms = photos.project_tokens(self.own_words).exp().tensor_split([self.class_count], -1)
        if photos.totals is None or photos.vocabulary is None or not np.array_equal(photos.vocabulary, self.vocabulary):
            return own / (own + photos.project_tokens(self.every_word).exp() @ self.is_rival)
        return own / (own + (photos.totals[..., None] - synonyms @ self.is_synonym).clamp(min=0))

    def _pool(self, shares: Tensor) -> Tensor:
        return (shares[:, 0] + shares[:, 1:].amax(1)) / 2 if self.with_regions else shares[:, 0]

    def forward(self, photos: Photos) -> Tensor:
        return self._pool(self.share_tokens(photos))

    def bound(self, photos: Photos) -> Tensor:
        """A limit to the shares, for a fraction of the work: the rivals get at least what their mean vector would."""
        count = self.is_rival.sum(0)
        against = self.every_word @ self.is_rival / count.clamp(min=1) - self.own_words[:, : self.class_count]
        return self._pool(1 / (1 + count * photos.project_tokens(against).exp()))
