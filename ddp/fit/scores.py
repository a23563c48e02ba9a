"""The logits of the classes that have a detector. No class's depends on another class."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.fit.words import WordShares
from ddp.library.photos import Photos
from ddp.model.model import Model

STACKED = ("w", "u", "v", "offset", "word_weight", "word_power", "compression")


def detect(detector: Mapping[str, Tensor], photos: Photos, products: Tensor | None = None) -> Tensor:
    """w·x + Σ softmax(u·region)·(v·region − offset). The last axis holds the classes.

    `products` are the regions' with u and then with v, if the caller has them.
    """
    products = photos.project(torch.cat([detector["u"], detector["v"]], 1)) if products is None else products
    finding, judging = products.chunk(2, -1)
    return photos.descriptors @ detector["w"] + (torch.softmax(finding, 1) * judging).sum(1) - detector["offset"]


def detect_one(detector: Mapping[str, Tensor], photos: Photos) -> Tensor:
    return detect({key: part[..., None] for key, part in detector.items()}, photos)[:, 0]


class TaughtScorer(nn.Module):
    def __init__(self, model: Model, classes: Sequence[str], backbone: Backbone) -> None:
        super().__init__()
        records = [model.records[name] for name in classes]
        stacked = {name: torch.tensor(np.stack([own.detector[name] for own in records], -1)) for name in STACKED}
        self.detector = nn.ParameterDict(stacked).requires_grad_(False)
        worded = [own.detector | {"vector": np.asarray(own.vector)} for own in records if own.detector["word_weight"]]
        self.has_words = has_words = stacked["word_weight"] != 0
        self.word_powers = nn.Buffer(stacked["word_power"][has_words])
        self.word_weights = nn.Buffer(stacked["word_weight"].diag()[has_words])  # [classes with words, C]
        self.shares = None
        if worded and model.vocabulary is not None:
            self.shares = WordShares(worded, model.vocabulary, backbone.image.head.patches_match_text)

    def _add_words(self, logits: Tensor, shares: Tensor) -> Tensor:
        return logits + shares**self.word_powers @ self.word_weights

    @property
    def general(self) -> np.ndarray | None:
        """The words against which it takes shares."""
        return self.shares.general if self.shares else None

    def forward(self, photos: Photos, floors: Tensor | None = None) -> Tensor:
        """[N, C], and 0 at each class's threshold. One that is below its class's floor may be rough."""
        detector = dict(self.detector)
        directions = [detector["u"], detector["v"], *([self.shares.own_words] if self.shares else [])]
        products, of_words = photos.project(torch.cat(directions, 1)).tensor_split([2 * len(detector["offset"])], -1)
        logits = detect(detector, photos, products)
        if self.shares and floors is not None:
            needed = torch.sinh(detector["compression"] * floors) / detector["compression"] - logits
            weights = detector["word_weight"][self.has_words]
            shares = self.shares.share_where(
                photos, of_words, lambda most: weights.relu() * most**self.word_powers > needed[:, self.has_words]
            )
            logits = self._add_words(logits, shares)
        elif self.shares:
            logits = self._add_words(logits, self.shares(photos, of_words))
        return torch.asinh(detector["compression"] * logits) / detector["compression"]

    def score_regions(self, photos: Photos) -> Tensor:
        """Each region's part in each class's score, [N, R, C]"""
        parts = (photos.project(self.detector["v"]) - self.detector["offset"]).relu()
        if self.shares and self.shares.with_regions:
            return self._add_words(parts, 0.5 / (1 + self.shares.find_odds(photos)[:, 1:]))
        return parts
