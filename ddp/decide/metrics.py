"""mAP, CF1, OF1 and FPR, in per cent. Unknown labels count nowhere, nor does a class with no positive in a mean."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddp.base.errors import join_some

log = logging.getLogger(__name__)

NAMES = ("mAP", "CF1", "OF1", "FPR")


@dataclass(frozen=True)
class Outcome:
    ap: np.ndarray  # [C], NaN for a class with no positive
    confusion: np.ndarray  # [4, C]: TP, FP, FN, TN

    @property
    def f1(self) -> np.ndarray:
        return _compute_f1(self.confusion)

    @property
    def metrics(self) -> dict[str, float]:
        values = {"mAP": np.nanmean(self.ap)} | _measure_decisions(self.confusion)
        return {name: float(value) for name, value in values.items()}


def _compute_f1(confusion: np.ndarray) -> np.ndarray:
    tp, fp, fn, _ = confusion
    return np.where(tp + fn > 0, 200 * tp / np.maximum(2 * tp + fp + fn, 1), np.nan)


def _measure_decisions(confusion: np.ndarray) -> dict[str, Any]:
    pooled = confusion.sum(1)
    rate = 100 * pooled[1] / np.maximum(pooled[1] + pooled[3], 1)
    return {"CF1": np.nanmean(_compute_f1(confusion), 0), "OF1": _compute_f1(pooled), "FPR": rate}


class Ranking:
    """Each class's scores, sorted once so that any number of thresholds cost little. Both arguments are [images, C]."""

    def __init__(self, scores: np.ndarray, labels: np.ndarray) -> None:
        columns = zip(scores.T.astype(np.float64, "C"), labels.T.copy(), strict=True)
        self.classes = [(np.sort(values[truth == 1]), np.sort(values[truth == 0])) for values, truth in columns]
        self.ap = np.array([_compute_average_precision(*pair) for pair in self.classes])

    def _count(self, thresholds: np.ndarray) -> np.ndarray:
        """TP, FP, FN and TN when a class is present above each threshold, [4, C, thresholds]"""
        counts = []
        for positives, negatives in self.classes:
            fn = positives.searchsorted(thresholds, "right")
            tn = negatives.searchsorted(thresholds, "right")
            counts.append([len(positives) - fn, len(negatives) - tn, fn, tn])
        return np.stack(counts, 1)

    def above(self, threshold: float) -> Outcome:
        return Outcome(self.ap, self._count(np.array([threshold]))[..., 0])

    def measure(self, thresholds: np.ndarray) -> dict[str, np.ndarray]:
        """CF1, OF1 and FPR at each threshold."""
        return _measure_decisions(self._count(thresholds))


def judge(scores: np.ndarray, present: np.ndarray, labels: np.ndarray) -> Outcome:
    """The outcome of any decision. All arguments are [images, C]."""
    cells = [(present, 1), (present, 0), (~present, 1), (~present, 0)]
    return Outcome(Ranking(scores, labels).ap, np.array([(said & (labels == truth)).sum(0) for said, truth in cells]))


def _compute_average_precision(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Not interpolated. Tied images are retrieved together."""
    if not len(positives):
        return np.nan
    hits, false = (len(among) - among.searchsorted(positives) for among in (positives, negatives))
    return 100 * float(np.mean(hits / (hits + false)))


def measure_forgetting(aps: list[np.ndarray]) -> float:
    """The mean, over the classes of earlier tasks, of the best earlier AP minus the last."""
    *earlier, last = aps
    best = np.full(len(last), np.nan)
    for ap in earlier:
        best[: len(ap)] = np.fmax(best[: len(ap)], ap)
    drops = (best - last)[~np.isnan(best - last)]
    return float(drops.mean()) if len(drops) else 0.0


def summarise(outcomes: list[Outcome]) -> dict:
    """From the outcome after each task."""
    per_task = [outcome.metrics for outcome in outcomes]
    average = {name: float(np.mean([metrics[name] for metrics in per_task])) for name in NAMES}
    return {
        "last": per_task[-1],
        "avg": average,
        "forgetting": measure_forgetting([outcome.ap for outcome in outcomes]),
    }


def warn_of_one_sided_classes(classes: list[str], labels: np.ndarray) -> None:
    if absent := [repr(name) for name, found in zip(classes, (labels == 1).any(0), strict=True) if not found]:
        log.warning("Left out of the means, for want of a positive among the evaluation images: %s.", join_some(absent))
    if everywhere := [repr(name) for name, lacking in zip(classes, (labels == 0).any(0), strict=True) if not lacking]:
        log.warning(
            "No evaluation image is a negative for %s, so no tag can be wrong: an AP of 100 says nothing, and F1 "
            "flatters. Add images of other things.",
            join_some(everywhere),
        )


def round_figures(value: Any) -> Any:
    """Figures as the metrics files give them: to four places, and blank where undefined."""
    if isinstance(value, dict):
        return {key: round_figures(item) for key, item in value.items()}
    return (None if np.isnan(value) else round(value, 4)) if isinstance(value, float) else value


def describe_overlap(overlap: int, images: int) -> str:
    count = f"{overlap:,} of the {images:,}"
    return f"{count} images that judge the model were also learned from, so these figures flatter."
