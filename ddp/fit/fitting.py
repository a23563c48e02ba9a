"""A class's detector: the first guess, as the answers correct it."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.fit.guess import Guess, sample_best
from ddp.fit.scores import STACKED, detect_one
from ddp.library.photos import Photos

COMPRESSION = 0.5  # of large logits, so that no score rounds to 1
# Enough of the library is remembered to choose the threshold again: so many times what it tags, and at least so many.
REMEMBERED = 4
FEWEST_REMEMBERED = 100
MOST_AT_RISK = 400  # of the tagged photographs, which `keep_tags` looks after
MARGIN = 0.1  # the logit that those keep


class Fit(NamedTuple):
    detector: Arrays
    remembered: Photos
    coverage: float  # the share of the library for which those stand
    tagged: int  # of the library, by the first guess
    held_out: Tensor  # each example's logit by the other evidence, and then each counter-example's


def weigh_answers(kernel: Tensor, prior: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """A Gaussian-process classifier, by Laplace's method. Each answer's coefficient, and its logit by the others."""
    kernel = kernel.double()
    coefficients = torch.zeros(len(prior)).double()
    for _ in range(100):
        logits = prior + kernel @ coefficients
        chances = logits.sigmoid()
        noise = (1 / (chances * (1 - chances)).clamp(min=1e-4)).diag()
        step = torch.linalg.solve(kernel + noise, noise @ (answers - chances - coefficients))
        change = max((kernel @ step).abs().tolist(), default=0)
        if change < 1e-3:
            break
        coefficients += step * min(1, 4 / change)  # a longer step might overshoot
    by_others = logits + noise @ coefficients - coefficients / torch.linalg.inv(kernel + noise).diagonal()
    return coefficients.float(), by_others.float()


def fit_detector(guess: Guess, no: Photos, is_asked: Tensor, coverage: float = 1) -> Fit:
    """`is_asked` tells, for each Yes and then each No, whether the user gave it in answer to the class's scores."""
    constants, likeness, yes = guess.constants, guess.likeness, guess.yes
    threshold = guess.choose_threshold(coverage)

    # The answers may add the likeness to each of them, and change the offset, the slope and the name's weight.
    embeddings = torch.cat([likeness.members[: len(yes)], likeness.embed(no)])
    leads = torch.cat([guess.member_scores[: len(yes)], guess.score(no)]) - threshold
    others = torch.stack([torch.ones_like(leads), leads, torch.cat([guess.score_words(yes), guess.score_words(no)])], 1)
    whitened = constants.likeness_spread**2 * likeness.whiten(embeddings)
    scaled = others * torch.tensor([constants.offset_spread, constants.slope_spread, constants.name_spread]) ** 2
    kernel = whitened @ embeddings.T + scaled @ others.T
    prior = constants.slope * leads
    answers = F.pad(torch.ones(len(yes)), (0, len(no)))
    # The threshold has weighed the examples already, and without a No beside each they could only lower it.
    is_example = ~is_asked & (answers == 1)
    guards = is_example & (leads > 0)

    def weigh(taken: Tensor) -> tuple[Tensor, Tensor]:
        kept = taken | guards & (guards.cumsum(0) <= (taken & (answers == 0)).sum())
        own, by_others = weigh_answers(kernel[kept][:, kept], prior[kept], answers[kept])
        coefficients = torch.zeros_like(prior).masked_scatter(kept, own)
        return coefficients, (prior + kernel @ coefficients).masked_scatter(kept, by_others)

    coefficients, by_others = weigh(~is_example)
    # A presumed No that the other evidence contradicts takes no part, since its photograph may show both classes.
    if (is_doubted := ~is_asked & (answers == 0) & (by_others > 0)).any():
        coefficients = weigh(~is_example & ~is_doubted)[0]

    offset, steeper, more_name = coefficients @ scaled
    slope = constants.slope + steeper
    direction = slope * guess.direction + coefficients @ whitened
    detector = likeness.make_detector(direction, offset - slope * threshold)
    word_weight = (slope * guess.blend + more_name) / guess.best_share**constants.power
    numbers = detector | {"word_weight": word_weight, "word_power": constants.power, "compression": COMPRESSION}
    numbers |= {"has_grown": len(guess.found) > 0 and not guess.name}
    arrays = {key: np.asarray(value, np.float32) for key, value in numbers.items()}
    tagged = int((guess.library_scores > threshold).sum())
    count = max(REMEMBERED * tagged, FEWEST_REMEMBERED)
    remembered = guess.library[sample_best(guess.library_scores, count)]
    held_out = torch.asinh(COMPRESSION * by_others) / COMPRESSION
    detector_arrays = arrays | (guess.name.arrays if guess.name else {})
    return Fit(detector_arrays, remembered, count / max(count, len(guess.library)), tagged, held_out)


def keep_tags(guess: Guess, before: Arrays, after: Arrays, shift: float) -> Arrays:
    """The detector nearest to `after` that still tags what `before` tags in the library. Both have the same words."""
    from scipy.optimize import nnls  # which would slow the start of every command

    threshold = math.sinh(COMPRESSION * shift) / COMPRESSION

    def add_up(arrays: Arrays, photos: Photos, shares: Tensor) -> Tensor:
        detector = {key: torch.tensor(arrays[key]) for key in STACKED}
        return detect_one(detector, photos) + detector["word_weight"] * shares ** detector["word_power"] - threshold

    earlier = add_up(before, guess.library, guess.shares)
    is_tagged = earlier > 0
    tagged = guess.library[is_tagged]
    lacking = earlier[is_tagged].clamp(max=MARGIN) - add_up(after, tagged, guess.shares[is_tagged])
    if not (lacking > 0).any():
        return after
    lacking, rows = lacking.double().topk(min(MOST_AT_RISK, len(tagged)))
    embeddings = guess.likeness.embed(tagged[rows])
    whitened = guess.likeness.whiten(embeddings)
    root = torch.linalg.cholesky((whitened @ embeddings.T).double() + 1e-3 * torch.eye(len(rows)))
    coefficients = torch.tensor(nnls(root.T, torch.linalg.solve(root, lacking))[0]).float()
    more = guess.likeness.make_detector(coefficients @ whitened)
    return after | {key: np.asarray(after[key] + more[key].numpy()) for key in ("w", "v", "offset")}
