"""The logits of the classes that have a detector. No class's depends on another class."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.decide.rules.gated import SLOPE
from ddp.fit.words import WordShares
from ddp.library.photos import Photos
from ddp.methods.gate.detectors import Detector
from ddp.model.model import Model


class TaughtScorer(nn.Module):
    def __init__(self, model: Model, classes: Sequence[str], backbone: Backbone) -> None:
        super().__init__()
        records = [model.records[name] for name in classes]

        def stack(name: str) -> Tensor:
            return torch.tensor(np.stack([record.detector[name] for record in records], -1))

        self.detector = Detector(stack("w"), stack("u"), stack("offset"), stack("weight"))
        self.word_weight = nn.Buffer(stack("word_weight"))
        self.threshold = nn.Buffer(stack("threshold"))
        self.shares = None
        if model.vocabulary is not None:
            wordless = np.zeros_like(model.vocabulary[0])
            vectors = np.stack([wordless if record.vector is None else record.vector for record in records])
            self.shares = WordShares(vectors, model.vocabulary, backbone.image.head.patches_match_text)

    def forward(self, photos: Photos) -> Tensor:
        """[N, C], and 0 at each class's threshold."""
        scores = photos.detect(self.detector)
        if self.shares is not None:
            scores = scores + self.word_weight * self.shares(photos)
        return SLOPE * (scores - self.threshold)

    def score_regions(self, photos: Photos) -> Tensor:
        """Each region's part in each class's score, [N, R, C]"""
        parts = self.detector.weight * (photos.project(self.detector.u) - self.detector.offset).relu()
        if self.shares is not None and self.shares.with_regions:
            parts = parts + self.word_weight * self.shares.share_tokens(photos)[:, 1:] / 2
        return parts
