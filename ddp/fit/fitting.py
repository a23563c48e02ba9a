"""From all the evidence for a class to its detector, its words' weight and its threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.fit.background import Background
from ddp.fit.detector import FitInput, PositiveSums, Side
from ddp.fit.threshold import USUAL, Answers, choose_threshold
from ddp.library.photos import Photos
from ddp.methods.gate.detectors import Detector

# The level is the mean held-out g of the positives, drawn towards a usual one.
USUAL_LEVEL = 0.85
USUAL_LEVEL_COUNT = 10
SUMMED_LEVEL = 0.95
INDIRECT_COUNT = 10  # found photographs count as so many at most, and so do summed ones
FOUND_COUNT = 0.3  # of each

LARGEST_WORD_PART = 0.75  # of a typical positive's score
WORD_THRESHOLD = 0.3  # on the share, where there is nothing but words
LACKING_SHARE = 0.45  # the same, where the library seems to lack the class
MEANINGFUL_SHARE = 0.08  # words that give the examples less, such as a pet's name, have no say

ROUNDS = 3
GROWTH_MARGIN = 0.05  # above the threshold
SHARE_RANGE = 0.5  # below the best shares, within which growth stays: a white cat does not grow into any cat
MOST_FOUND = 200
TYPICAL = 0.72  # counter-examples that score more suggest a class narrower than its words or its look-alikes
NARROW_LEAD = 2.0  # in loss, by which the examples alone must explain the answers better


@dataclass(frozen=True)
class Fit:
    detector: Detector
    level: float  # which divides g
    word_weight: float
    threshold: float
    loss: float  # of the answers, each held out
    no_scores: Tensor  # of the counter-examples, held out
    found: Photos  # in the library
    found_scores: Tensor  # held out
    lacking: bool = False

    def score(self, photos: Photos, shares: Tensor) -> Tensor:
        return photos.detect(self.detector) / self.level + self.word_weight * shares

    def pack_detector(self) -> Arrays:
        values = dict(self.detector.named_buffers())
        values |= {name: values[name] / self.level for name in ("w", "weight")}
        numbers = {"word_weight": self.word_weight, "threshold": self.threshold}
        return {name: np.asarray(value, np.float32) for name, value in (values | numbers).items()}


def no_words(photos: Photos) -> Tensor:
    return torch.zeros(len(photos))


def _spread_over(scores: Tensor, bar: float) -> Tensor:
    """The rows above the bar or, of too many, an even choice from the best to the worst."""
    rows = scores.argsort(descending=True, stable=True)[: int((scores > bar).sum())]
    return rows[torch.linspace(0, len(rows) - 1, min(len(rows), MOST_FOUND)).round().long()]


def _best_few(scores: Tensor, most: int = 10) -> Tensor:
    """The rows of one photograph in 250."""
    return scores.topk(min(len(scores), max(3, min(len(scores) // 250, most)))).indices


def _words_occur(shares: Tensor) -> bool:
    """Whether the library's best reach a share that they seldom do by chance. One region gives at most a half."""
    bar = np.interp(np.log(len(shares)), np.log([100, 1600]), [0.38, 0.52])
    return bool(shares[_best_few(shares, most=len(shares))].mean() > bar)


@dataclass(frozen=True)
class Fitter:
    background: Background
    blend: float
    yes: Photos
    no: Photos
    summed: PositiveSums
    shares: Callable[[Photos], Tensor] = no_words

    @cached_property
    def _given(self) -> FitInput:
        yes = Side.of(self.yes, self.background)
        no = Side.of(self.no, self.background)
        return FitInput(self.background, self.blend, yes, no, self.summed)

    @cached_property
    def _yes_shares(self) -> Tensor:
        return self.shares(self.yes)

    @cached_property
    def _no_shares(self) -> Tensor:
        return self.shares(self.no)

    @property
    def _nothing(self) -> Photos:
        return self.yes[torch.zeros(0, dtype=torch.long)]

    def fit(self, library: Photos | None = None, lacking: bool | None = None) -> Fit:
        """`library` holds no answered photograph. With `lacking` it is what an earlier fit found, and its verdict."""
        if len(self.yes) and self.shares is not no_words and not self._words_mean_the_examples():
            return replace(self, shares=no_words).fit(library, lacking)
        broad = self._grow(library, lacking) if library else self.fit_as_given()
        if min(len(self.yes), len(self.no)) < 2 or broad.no_scores.median() < TYPICAL:
            return broad
        narrow = replace(self, shares=no_words).fit_as_given()
        if narrow.loss + NARROW_LEAD < broad.loss:
            return replace(narrow, found=broad.found, lacking=broad.lacking)
        return broad

    def fit_as_given(self) -> Fit:
        """From the examples, the counter-examples and the words alone, without a library."""
        return self._fit_with(self._nothing, torch.zeros(0))

    def _words_mean_the_examples(self) -> bool:
        better_half = self._yes_shares.topk((len(self.yes) + 1) // 2).values
        return float(better_half.mean()) > MEANINGFUL_SHARE

    def _grow(self, library: Photos, lacking: bool | None) -> Fit:
        shares = self.shares(library)
        word_level = float(shares[_best_few(shares)].mean())
        if lacking is not None:
            rows = torch.arange(0 if lacking else len(library))
        else:
            rows = _spread_over(shares, word_level / 2 if _words_occur(shares) else 1)
        fit = self._fit_with(library[rows], shares[rows])
        if lacking or not (len(rows) or self._examples_occur(fit, library)):
            scores = fit.score(library, shares)
            nearest = torch.arange(len(library)) if lacking else _best_few(scores)
            threshold = max(fit.threshold, float(scores[nearest].mean()), fit.word_weight * LACKING_SHARE)
            return replace(fit, threshold=threshold, found=library[nearest], lacking=True)
        for _ in range(ROUNDS):
            scores = fit.score(library, shares)
            scores[rows] = fit.found_scores
            scores[shares < word_level - SHARE_RANGE] = 0
            rows = _spread_over(scores, fit.threshold + GROWTH_MARGIN)
            fit = self._fit_with(library[rows], shares[rows])
        return fit

    def _examples_occur(self, fit: Fit, library: Photos) -> bool:
        """Whether the library's best reach a g that look-alikes seldom do. It rises with the number of examples."""
        count = self._given.count
        g = library.detect(fit.detector)
        return count > 0 and float(g[_best_few(g)].mean()) > 0.7 + 0.3 * count / (count + 10)

    def _fit_with(self, found: Photos, found_shares: Tensor) -> Fit:
        """The photographs that were found count as further examples."""
        inputs = self._given
        if found:
            inputs = replace(inputs, yes=Side.of(Photos.join([self.yes, found]), self.background))
        if not inputs.count:
            return self._fit_words_alone()
        prototypes = inputs.find_prototypes()
        g_yes, g_no = inputs.score_held_out(prototypes)
        shares = torch.cat([self._yes_shares, found_shares])

        given = torch.arange(len(shares)) < len(self.yes)
        counts = inputs.yes.weights * torch.where(given, 1, min(FOUND_COUNT, INDIRECT_COUNT / max(len(found), 1)))
        known = ~g_yes.isnan()
        level = self._level(g_yes[known], counts[known])
        g_yes[~known] = level
        word_weight = 0.0
        if self.shares is not no_words:
            word_weight = 1
            word_part = float(counts @ shares / counts.sum().clamp(min=1e-6))
            level /= 1 - min(word_part, LARGEST_WORD_PART)

        scores = g_yes / level + word_weight * shares
        yes = Answers(scores[given], self._given.yes.weights)
        no = Answers(g_no / level + word_weight * self._no_shares, inputs.no.weights)
        threshold, loss = choose_threshold(yes, no)
        return Fit(inputs.solve(prototypes), level, word_weight, threshold, loss, no.scores, found, scores[~given])

    def _level(self, g: Tensor, counts: Tensor) -> float:
        summed = min(self.summed.count, INDIRECT_COUNT)
        total = float(counts @ g.clamp(min=0)) + summed * SUMMED_LEVEL + USUAL_LEVEL_COUNT * USUAL_LEVEL
        return total / (float(counts.sum()) + summed + USUAL_LEVEL_COUNT)

    def _fit_words_alone(self) -> Fit:
        zero = torch.zeros(())
        detector = Detector(zero * self.background.mean_descriptor, zero * self.background.mean_region, zero, zero)
        word_weight = USUAL / WORD_THRESHOLD
        yes = Answers(torch.zeros(0), torch.zeros(0))
        no = Answers(word_weight * self._no_shares, self._given.no.weights)
        return Fit(detector, 1, word_weight, *choose_threshold(yes, no), no.scores, self._nothing, torch.zeros(0))
