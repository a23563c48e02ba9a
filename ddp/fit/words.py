"""Words as vectors of a backbone's text tower, and their shares of a photograph."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.base.errors import DDPError
from ddp.features.regions import quantise
from ddp.fit.constants import Constants
from ddp.fit.vocabulary import Vocabulary
from ddp.library.photos import Photos, digest_words
from ddp.methods.names.method import COSINE_SCALE, embed_names

MAX_WORDS = 300  # characters


def check_words(words: str) -> None:
    if not 0 < len(words.strip()) <= MAX_WORDS:
        raise DDPError(f"The words to look for must have from 1 to {MAX_WORDS} characters.")


def embed_words(backbone: Backbone, words: str) -> np.ndarray:
    check_words(words)
    return embed_names(backbone, [words])[0]


class WordShares(nn.Module):
    """From 0 to 1: how much of a photograph goes to each class's words, against their rivals."""

    def __init__(self, classes: Sequence[Arrays], general: np.ndarray, with_regions: bool) -> None:
        """Each class is given by the `arrays` of its `Name`."""
        super().__init__()

        def stack(name: str) -> Tensor:
            return pad_sequence([torch.tensor(arrays[name]).float() for arrays in classes], batch_first=True)

        kin = 1 - stack("competes").T
        self.general = general
        self._digest = digest_words(general)
        self.with_regions = with_regions
        self.class_count = len(classes)
        self.general_words = nn.Buffer(torch.tensor(COSINE_SCALE * general.T).contiguous())
        self.competes = nn.Buffer(1 - kin)
        self.own_words = nn.Buffer(torch.cat([COSINE_SCALE * stack("vector").T, self.general_words[:, kin.any(1)]], 1))
        self.is_kin = nn.Buffer(kin[kin.any(1)])
        self.rivals = nn.Buffer(COSINE_SCALE * (F.normalize(stack("rivals"), dim=-1) - stack("vector")[:, None]))
        self.rival_weights = nn.Buffer(stack("rival_weights"))

    def find_odds(self, photos: Photos, products: Tensor | None = None) -> Tensor:
        """Of the general words against the class's, in the summary and in each region, [N, 1 + R, C].

        `products` are the regions' with `own_words`, if the caller has them.
        """
        own, kin = photos.project_tokens(self.own_words, products).exp().tensor_split([self.class_count], -1)
        if photos.totals is None or photos.words != self._digest:
            return photos.project_tokens(self.general_words).exp() @ self.competes / own
        return (photos.totals[..., None] - kin @ self.is_kin).clamp(min=0) / own

    def _find_best(self, photos: Photos, products: Tensor | None) -> tuple[Tensor, Tensor]:
        """The odds in the summary and in each class's best region, [N, C, 1 or 2], and that region's place, [N, C]"""
        odds = self.find_odds(photos, products)
        least, places = odds[:, 1:].min(1)
        return torch.stack([odds[:, 0], least][: 1 + self.with_regions], -1), places

    def find_views(self, photos: Photos, places: Tensor | None = None, rows: Tensor | None = None) -> Tensor:
        """Each photograph's summary and one of its regions, [N, 1 or 2, E]. By default, the first class's best."""
        places = self._find_best(photos, None)[1][:, 0] if places is None else places
        summaries = photos.summaries[:, None] if rows is None else photos.summaries[rows, None]
        return torch.cat([summaries, photos.pick(places[:, None], rows)], 1) if self.with_regions else summaries

    def _share(self, odds: Tensor, views: Tensor, column: int) -> Tensor:
        rivals = (views @ self.rivals[column].T).exp() @ self.rival_weights[column]
        return (1 / (1 + odds + rivals)).mean(-1)

    def forward(self, photos: Photos, products: Tensor | None = None) -> Tensor:
        odds, places = self._find_best(photos, products)
        columns = range(self.class_count)
        return torch.stack(
            [self._share(odds[:, own], self.find_views(photos, places[:, own]), own) for own in columns], 1
        )

    def share_where(self, photos: Photos, products: Tensor, matters: Callable[[Tensor], Tensor]) -> Tensor:
        """The same where it `matters`, given the shares without the nearest nouns. Those stand elsewhere."""
        odds, places = self._find_best(photos, products)
        shares = (1 / (1 + odds)).mean(-1)
        for column, is_wanted in enumerate(matters(shares).T):
            rows = is_wanted.nonzero()[:, 0]
            views = self.find_views(photos, places[rows, column], rows)
            shares[rows, column] = self._share(odds[rows, column], views, column)
        return shares


class Name:
    """A class's name or description, with its rivals."""

    def __init__(
        self, vector: np.ndarray, vocabulary: Vocabulary, general: np.ndarray, with_regions: bool, constants: Constants
    ) -> None:
        self.vector = torch.tensor(vector)
        self.rivals, competes = vocabulary.find_rivals(self.vector, torch.tensor(general))
        nearest = quantise(self.rivals[: constants.rivals]).numpy()
        weights = np.full(len(nearest), constants.rival_weight, np.float32)
        self.arrays = {"competes": competes.numpy(), "rivals": nearest, "rival_weights": weights}
        self.shares = WordShares([self.arrays | {"vector": vector}], general, with_regions)

    def rank(self, photos: Photos) -> Tensor:
        """How many of all the rivals suit each photograph better, wherever in it the name does best."""
        views = self.shares.find_views(photos)
        return (views @ self.rivals.T > (views @ self.vector)[..., None]).sum(-1).amin(1)

    def weigh_regions(self, photos: Photos) -> Tensor:
        """By their shares, [N, R]. They weigh the same on a backbone whose regions do not match text."""
        return (1 / (1 + self.shares.find_odds(photos)[:, 1:, 0])) ** self.shares.with_regions
