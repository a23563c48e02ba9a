"""A class before any No: a first score from its examples and its name, and a threshold from the library."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.fit.background import Background
from ddp.fit.constants import Constants
from ddp.fit.likeness import Likeness
from ddp.fit.scores import detect
from ddp.fit.words import Name
from ddp.library.photos import Photos

BEST = 3  # a name is judged by so many photographs, which suit it best
MOST_SAMPLED = 200  # of a library's photographs
THRESHOLDS = torch.linspace(-0.5, 1.5, 201)


def sample_best(scores: Tensor, count: int) -> Tensor:
    """The rows of the best `count` or, of too many, an even choice from the first to the last."""
    rows = scores.argsort(descending=True, stable=True)[:count]
    return rows[torch.linspace(0, len(rows) - 1, min(len(rows), MOST_SAMPLED)).round().long()]


def means_examples(name: Name, yes: Photos, constants: Constants) -> bool:
    """A missing example counts as one that the name suits, so a single odd one overrules no name."""
    ranks = name.rank(yes).sort().values[:BEST]
    return float(ranks.log1p().sum()) / BEST < math.log1p(constants.doubtful_rank)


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
    ) -> None:
        """Each example stands for its count of photographs: 1, or more for a mean. `library` holds no answered one."""
        self.constants = constants
        self.name = name if name and means_examples(name, yes, constants) else None
        self.yes = yes
        self.library = library
        self._shares = self._share(library)
        best = F.pad(torch.cat([self._share(yes), self._shares]), (0, BEST)).topk(BEST).values.mean()
        self.best_share = max(float(best), constants.least_best_share) if library else 1

        self.found, weights = self._find_members()
        members = Photos.join([yes, library[self.found]])
        start = self.name.weigh_regions(members) if self.name else torch.ones(members.regions.shape[:2])
        self.likeness = Likeness(background, members, torch.cat([counts, weights]), F.normalize(start, 1), constants)

        # The name fades as examples come. With hardly a member, it is all that there is.
        self.name_weight = constants.name_weight / (1 + float(counts.sum()) / constants.name_worth) ** 0.5
        total = float(self.likeness.weights.sum())
        self.blend = 1 - (1 - self.name_weight) * total / (total + 0.5) if self.name else 0
        direction, held_out = self.likeness.score_members()
        self.direction = (1 - self.blend) * direction
        self.member_scores = (1 - self.blend) * held_out + self.blend * self.score_words(members)

    def _share(self, photos: Photos) -> Tensor:
        return self.name.shares(photos)[:, 0] if self.name else torch.zeros(len(photos))

    def _find_members(self) -> tuple[Tensor, Tensor]:
        """The rows of the library whose shares come near the best, and their weights."""
        least, full = self.constants.unsure_share, self.constants.sure_share
        weights = ((self._shares / self.best_share - least) / (full - least)).clamp(0, 1)
        rows = sample_best(self._shares, int(weights.count_nonzero()))
        return rows, weights[rows] / (weights[rows].sum() / self.constants.name_worth).clamp(min=1)

    def score_words(self, photos: Photos) -> Tensor:
        shares = self._shares if photos is self.library else self._share(photos)
        return (shares / self.best_share) ** self.constants.power

    def score(self, photos: Photos) -> Tensor:
        detector = {key: part[..., None] for key, part in self.likeness.make_detector(self.direction).items()}
        return detect(detector, photos)[:, 0] + self.blend * self.score_words(photos)

    def score_library(self) -> Tensor:
        """With each member held out."""
        scores = self.score(self.library)
        scores[self.found] = self.member_scores[len(self.yes) :]
        return scores

    def choose_threshold(self, library_scores: Tensor, coverage: float) -> float:
        """recall² / number tagged rises and falls with precision × recall, and needs no No (Lee and Liu, 2003).

        The scores may be a sample of the library's best. `coverage` is the share of the library for which they stand.
        """
        constants = self.constants
        usual = constants.usual_threshold - constants.name_discount * self.name_weight * bool(self.name)
        if not self.library:
            return usual
        members, weights = (F.pad(own, (0, 1), value=1) for own in (self.member_scores, self.likeness.weights))
        recall = weights @ torch.special.ndtr((members[:, None] - THRESHOLDS) / constants.member_spread) / weights.sum()
        tagged = torch.sigmoid((library_scores[:, None] - THRESHOLDS) / 0.03).sum(0) + constants.more_tagged
        merits = (recall**2 / tagged).log() - ((THRESHOLDS - usual) / constants.threshold_spread) ** 2 / 2
        best = torch.softmax(20 * merits, 0) @ THRESHOLDS  # softly, so that one more example cannot make it jump

        # A photograph in doubt is likelier to show a common class. The bulk of the library stays untagged, though.
        lowered = best - constants.common_discount * coverage * (library_scores > best).float().mean()
        rest = library_scores[library_scores <= best]
        edge = rest.median() + constants.bulk_width * (rest - rest.median()).abs().median()
        return float(best.fmin(lowered.fmax(edge)))
