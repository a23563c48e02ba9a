"""A class before any No: a first score from its examples and its name, and a threshold from the library."""

import copy
import math
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.fit.background import Background
from ddp.fit.constants import Constants
from ddp.fit.likeness import Likeness
from ddp.fit.scores import detect_one
from ddp.fit.words import Name
from ddp.library.photos import Photos

BEST = 3  # a name is judged by so many photographs, which suit it best
MOST_SAMPLED = 200  # of a library's photographs
SOFTNESS = 0.03  # of a comparison of scores
THRESHOLDS = torch.linspace(-0.5, 1.5, 201)


def sample_best(scores: Tensor, count: int) -> Tensor:
    """The rows of the best `count` or, of too many, an even choice from the first to the last."""
    rows = scores.argsort(descending=True, stable=True)[:count]
    return rows[torch.linspace(0, len(rows) - 1, min(len(rows), MOST_SAMPLED)).round().long()]


def means_examples(name: Name, yes: Photos, is_trusted: bool, constants: Constants) -> bool:
    """For a name that `is_trusted`, a missing example counts as one that it suits, so no single one overrules it."""
    ranks = name.rank(yes).sort().values[:BEST]
    count = BEST if is_trusted else max(len(ranks), 1)
    return float(ranks.log1p().sum()) / count < math.log1p(constants.doubtful_rank)


class Guess:
    """Its score is about 1 for a typical member of the class, and about 0 for an ordinary photograph."""

    def __init__(
        self,
        background: Background,
        yes: Photos,
        counts: Tensor,
        name: Name | None,
        library: Photos,
        constants: Constants,
        shares: Tensor | None = None,
    ) -> None:
        """Each example stands for its count of photographs: 1, or more for a mean. `library` holds no answered one.

        `shares` are the name's in the library, if the caller has them.
        """
        self.constants = constants
        self.name = name
        self.background = background
        self.yes = yes
        self.counts = counts
        self.library = library
        self.shares = shares if name and shares is not None else self._share(library)
        best = F.pad(torch.cat([self._share(yes), self.shares]), (0, BEST)).topk(BEST).values.mean()
        self.best_share = max(float(best), constants.least_best_share) if library else 1

        self._gather(self.shares / self.best_share)

    def _gather(self, scores: Tensor) -> None:
        """The members are the examples, and those of the library whose scores come near 1."""
        constants, yes, library, counts = self.constants, self.yes, self.library, self.counts
        weights = ((scores - constants.unsure_share) / (constants.sure_share - constants.unsure_share)).clamp(0, 1)
        self.found = sample_best(scores, int(weights.count_nonzero()))
        weights = weights[self.found] / (weights[self.found].sum() / constants.name_worth).clamp(min=1)
        members = Photos.join([yes, library[self.found]])
        start = self.name.weigh_regions(members) if self.name else torch.ones(members.regions.shape[:2])
        self.likeness = Likeness(
            self.background, members, torch.cat([counts, weights]), F.normalize(start, 1), constants
        )

        # The name fades as examples come. With hardly a member, it is all that there is.
        self.name_weight = constants.name_weight / (1 + float(counts.sum()) / constants.name_worth) ** 0.5
        total = float(self.likeness.weights.sum())
        self.blend = 1 - (1 - self.name_weight) * total / (total + 0.5) if self.name else 0
        direction, held_out = self.likeness.score_members()
        self.direction = (1 - self.blend) * direction
        self.member_scores = (1 - self.blend) * held_out + self.blend * self.score_words(members)
        self.library_scores = self.score(library)
        self.library_scores[self.found] = self.member_scores[len(yes) :]  # each is held out

    def grow(self, had_grown: bool = False) -> Self:
        """Without a name, the likeness finds members. They join only if the held-out examples then rank far better.

        Once they have joined, any gain keeps them, since each further example leaves less to be gained.
        """
        if self.name or not self.library:
            return self
        grown = copy.copy(self)
        grown._gather(self.library_scores)
        gain = self._rank_examples() - grown._rank_examples()
        return grown if gain > (0 if had_grown else self.constants.least_growth) else self

    def _rank_examples(self) -> float:
        leads = self.library_scores - self.member_scores[: len(self.yes), None]
        return float(torch.sigmoid(leads / SOFTNESS).sum(1).log1p().mean())

    def _share(self, photos: Photos) -> Tensor:
        return self.name.shares(photos)[:, 0] if self.name else torch.zeros(len(photos))

    def score_words(self, photos: Photos) -> Tensor:
        shares = self.shares if photos is self.library else self._share(photos)
        return (shares / self.best_share) ** self.constants.power

    def make_detector(self) -> dict[str, Tensor]:
        """Of the likeness alone."""
        return self.likeness.make_detector(self.direction)

    def score(self, photos: Photos) -> Tensor:
        return detect_one(self.make_detector(), photos) + self.blend * self.score_words(photos)

    def choose_threshold(self, coverage: float) -> float:
        """recall² / number tagged rises and falls with precision × recall, and needs no No (Lee and Liu, 2003).

        The library may be a sample of a larger one's best. `coverage` is the share of that for which it stands.
        """
        constants, library_scores = self.constants, self.library_scores
        usual = constants.usual_threshold - constants.name_discount * self.name_weight * bool(self.name)
        if not self.library:
            return usual
        members, weights = (F.pad(own, (0, 1), value=1) for own in (self.member_scores, self.likeness.weights))
        recall = weights @ torch.special.ndtr((members[:, None] - THRESHOLDS) / constants.member_spread) / weights.sum()
        tagged = torch.sigmoid((library_scores[:, None] - THRESHOLDS) / SOFTNESS).sum(0) + constants.more_tagged
        merits = (recall**2 / tagged).log() - ((THRESHOLDS - usual) / constants.threshold_spread) ** 2 / 2
        best = torch.softmax(20 * merits, 0) @ THRESHOLDS  # softly, so that one more example cannot make it jump

        # A photograph in doubt is likelier to show a common class. The bulk of the library stays untagged, though.
        lowered = best - constants.common_discount * coverage * (library_scores > best).float().mean()
        rest = library_scores[library_scores <= best]
        edge = rest.median() + constants.bulk_width * (rest - rest.median()).abs().median()
        return float(best.fmin(lowered.fmax(edge)))
