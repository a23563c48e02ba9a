"""A class's detector: the first guess, as the answers correct it."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.fit.guess import Guess, sample_best
from ddp.library.photos import Photos

COMPRESSION = 0.5  # of large logits, so that no score rounds to 1
# Enough of the library is remembered to choose the threshold again: so many times what it tags, and at least so many.
REMEMBERED = 4
FEWEST_REMEMBERED = 100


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
    kept = ~is_example | guards & (guards.cumsum(0) <= len(no))
    coefficients, by_others = weigh_answers(kernel[kept][:, kept], prior[kept], answers[kept])
    by_others = (prior + kernel[:, kept] @ coefficients).masked_scatter(kept, by_others)
    # A presumed No that the other evidence contradicts takes no part, since its photograph may show both classes.
    if (is_doubted := ~is_asked & (answers == 0) & (by_others > 0)).any():
        kept &= ~is_doubted
        coefficients = weigh_answers(kernel[kept][:, kept], prior[kept], answers[kept])[0]

    offset, steeper, more_name = coefficients @ scaled[kept]
    slope = constants.slope + steeper
    direction = slope * guess.direction + coefficients @ whitened[kept]
    detector = likeness.make_detector(direction, offset - slope * threshold)
    word_weight = (slope * guess.blend + more_name) / guess.best_share**constants.power
    numbers = detector | {"word_weight": word_weight, "word_power": constants.power, "compression": COMPRESSION}
    arrays = {key: np.asarray(value, np.float32) for key, value in numbers.items()}
    tagged = int((guess.library_scores > threshold).sum())
    count = max(REMEMBERED * tagged, FEWEST_REMEMBERED)
    remembered = guess.library[sample_best(guess.library_scores, count)]
    held_out = torch.asinh(COMPRESSION * by_others) / COMPRESSION
    detector_arrays = arrays | (guess.name.arrays if guess.name else {})
    return Fit(detector_arrays, remembered, count / max(count, len(guess.library)), tagged, held_out)


def find_lift(before: Tensor, after: Tensor) -> float:
    """What a library's logits must gain, so that at least as many photographs are tagged as before."""
    tagged = before[before > 0]
    return max(0, float(tagged.min() - after.topk(len(tagged)).values[-1])) if len(tagged) else 0
