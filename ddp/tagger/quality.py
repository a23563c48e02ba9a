"""How often a class is right in a library, from the answers to a random sample. docs/teaching.md has the method."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from ddp.base.errors import DDPError
from ddp.model.model import Model
from ddp.model.policy import Policy, Scores

TAGGED_SHARE = 2 / 3  # of a sample
CURVES = 20_000  # drawn from the prior
KEPT_CURVES = 1000  # drawn from the posterior
BANDS = 200  # of ranks, in each of which one chance serves
FIRST_ANSWERS = 10  # which a class should have before it is checked
ENOUGH_ANSWERS = 40  # after which more are unlikely to mend it
ENOUGH_CHECKED = 20
FAIR_PRECISION = 0.85
GOOD_PRECISION = 0.9  # to which the page sets a threshold

Step = Literal["answer", "check", "threshold", "write"]


class Quality(NamedTuple):
    tagged: int
    checked: int
    precision: float = np.nan
    low: float = np.nan
    high: float = np.nan
    missed: float = np.nan


@dataclass(frozen=True)
class Standing:
    """One class in one library."""

    keys: list[bytes]  # by which the model knows each photograph
    logits: np.ndarray  # above 0 where the class tags, and by a fit without the answer for a checked photograph
    answers: np.ndarray  # 1, −1 or 0
    is_checked: np.ndarray  # drawn at random, and answered
    shift: float = 0  # by which the user has raised the threshold, and so lowered the logits

    @cached_property
    def unanswered(self) -> np.ndarray:
        """Their rows, the best first."""
        rows = np.flatnonzero(self.answers == 0)
        return rows[np.argsort(-self.logits[rows], kind="stable")]

    @property
    def guessed(self) -> int:
        """How many of those are tagged."""
        return int((self.logits[self.unanswered] > 0).sum())

    @property
    def confirmed(self) -> int:
        return int((self.answers > 0).sum())

    def draw(self, count: int) -> np.ndarray:
        """Tagged rows, all with one chance, and untagged ones, of which the best have the greatest. Then shuffled."""
        rows, guessed = self.unanswered, self.guessed
        hashes = [hashlib.sha256(b"check" + self.keys[row]).digest()[:4] for row in rows]
        lots = (np.frombuffer(b"".join(hashes), "<u4") + 0.5) / 2**32
        times = -np.log(lots) * np.maximum(np.arange(len(rows)), guessed) ** 2.0 - np.log(lots)
        tagged, untagged = (part[np.argsort(times[part])] for part in np.split(np.arange(len(rows)), [guessed]))
        tagged = tagged[: max(round(TAGGED_SHARE * count), count - len(untagged))]
        chosen = rows[np.r_[tagged, untagged[: count - len(tagged)]]]
        return np.array(sorted(chosen, key=self.keys.__getitem__), int)

    def _rank(self, logits: np.ndarray) -> np.ndarray:
        """The logarithm of each one's place among the photographs that a check could have drawn."""
        others = np.sort(-self.logits[(self.answers == 0) | self.is_checked])
        return np.log(np.searchsorted(others, -logits) + 1)

    @cached_property
    def _curves(self) -> np.ndarray:
        """Of the chance to show the class, σ(slope·(middle − rank)), as the checked answers make them likely."""
        random = np.random.default_rng(0)
        # The prior goes by the class's own threshold, since moving that changes nothing that a photograph shows.
        middles = random.normal(self._rank(np.array([-self.shift])), 1.5, CURVES)
        slopes = random.lognormal(np.log(3), 0.6, CURVES)
        leads = slopes[:, None] * (middles[:, None] - self._rank(self.logits[self.is_checked]))
        fits = log_expit(self.answers[self.is_checked] * leads).sum(1)
        chances = np.exp(fits - fits.max())
        return np.c_[middles, slopes][random.choice(CURVES, KEPT_CURVES, p=chances / chances.sum())]

    def _find_chances(self, ranks: np.ndarray) -> np.ndarray:
        """To show the class, with a row for each curve and a column for each rank."""
        middles, slopes = self._curves.T[..., None]
        return expit(slopes * (middles - ranks))

    def _count_true(self, rows: np.ndarray) -> np.ndarray:
        """How many of these show the class, by each curve."""
        bands = [band for band in np.array_split(self._rank(self.logits[rows]), BANDS) if len(band)]
        chances = self._find_chances(np.array([band.mean() for band in bands]))
        return np.random.default_rng(0).binomial([len(band) for band in bands], chances).sum(1)

    def judge(self) -> Quality:
        quality = Quality(self.confirmed + self.guessed, int(self.is_checked.sum()))
        if not quality.checked:
            return quality
        tagged, untagged = np.split(self.unanswered, [self.guessed])
        quality = quality._replace(missed=round(float(np.median(self._count_true(untagged)))))
        if not quality.tagged:
            return quality
        precisions = (self.confirmed + self._count_true(tagged)) / quality.tagged
        low, high = np.quantile(precisions, [0.05, 0.95], method="nearest")
        return quality._replace(precision=float(precisions.mean().clip(low, high)), low=low, high=high)

    def advise(self, quality: Quality) -> Step:
        """The one next thing worth doing, given what `judge` says."""
        answers = np.count_nonzero(self.answers) - quality.checked
        if not len(self.unanswered):
            return "write"
        if not quality.tagged or (answers < FIRST_ANSWERS and not quality.checked):
            return "answer"
        if not self.guessed:
            return "write"
        if quality.checked < ENOUGH_CHECKED:
            return "check"
        if quality.precision >= FAIR_PRECISION:
            return "write"
        return "answer" if answers < ENOUGH_ANSWERS else "threshold"

    def find_threshold(self, precision: float) -> float:
        """The lowest logit above which the tags are expected to have this precision."""
        logits = self.logits[self.unanswered]
        ranks = self._rank(logits)
        steps = np.linspace(0, ranks.max(initial=0), BANDS)
        chances = np.interp(ranks, steps, self._find_chances(steps).mean(0))
        expected = (self.confirmed + chances.cumsum()) / (self.confirmed + 1 + np.arange(len(logits)))
        if not (expected >= precision).any():
            raise DDPError("No threshold reaches that precision in this library. More answers may mend the class.")
        last = np.flatnonzero(expected >= precision)[-1]
        return float(logits[last : last + 2].mean()) - 1e-4


def find_standing(model: Model, scores: Scores, name: str) -> Standing:
    column = model.classes.index(name)
    record = model.records[name]
    held_out = np.array([record.checks.get(key, np.nan) for key in scores.keys]) - Policy(model).offsets[column]
    answers = scores.answers[:, column]
    is_checked = (answers != 0) & ~np.isnan(held_out)
    logits = np.where(is_checked, held_out, scores.logits[:, column])
    return Standing(list(scores.keys), logits, answers, is_checked, record.shift)


def draw_check(model: Model, scores: Scores, name: str, count: int) -> tuple[Model, list[int], np.ndarray]:
    """A model that remembers the sample, then its rows and their logits."""
    standing = find_standing(model, scores, name)
    rows = standing.draw(count).tolist()
    record = model.records[name]
    offset = Policy(model).offsets[model.classes.index(name)]
    checks = {**record.checks, **{standing.keys[row]: standing.logits[row] + offset for row in rows}}
    return model.with_record(name, replace(record, checks=checks)), rows, standing.logits[rows]
