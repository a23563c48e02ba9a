"""A finished model's metrics on labelled data."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ddp.base.errors import DDPError, join_some
from ddp.base.files import mask_path
from ddp.base.scratch import scratch_folder
from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.images import check_images
from ddp.data.scenario import find_evaluation_rows
from ddp.decide.metrics import Outcome, Ranking, round_figures, warn_of_one_sided_classes
from ddp.library.pictures import make_key
from ddp.paper.pcd import compute_least_margin
from ddp.readers.named import DOWNLOADS, obtain, resolve
from ddp.readers.read import open_splits, read_both_sets, read_evaluation_set
from ddp.sections import DataConfig
from ddp.tagger.tagger import Tagger

log = logging.getLogger(__name__)


def evaluate(
    tagger: Tagger, data: str, settings: Mapping[str, Any], screen: bool = False, single: bool = False
) -> dict[str, Any]:
    """Laid out like the pipeline's summary.json: `last` under PCD, and `gated` beside it."""
    tagger.state.require_classes()
    predictor = tagger.predictor
    with scratch_folder() as scratch:
        held = _read_labelled_images(tagger.config, tagger.classes, data, settings, scratch)
        held = _with_one_class(held) if single else held
        digests = check_images(held.paths, known=predictor.extractor.holds)
        paths = tqdm(held.paths, "scoring", leave=False, unit="image", disable=None)
        batches = [(batch.margins, batch.logits) for batch in predictor.stream(paths, screen, answers=False)]
    columns = [tagger.classes.index(name) for name in held.classes]
    margins, logits = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    environment = tagger.runtime.environment() | {"quick": predictor.extractor.quick}
    learned = tagger.state.trained.union(*(record.answers for record in tagger.state.records.values()))
    overlap = sum(make_key(digest) in learned for digest in digests)
    result: dict[str, Any] = {"split": held.split, "images": len(held), "overlap": overlap, "environment": environment}
    if single:
        result["single"] = _count_confusions(tagger.classes, np.array(columns)[held.labels.argmax(1)], logits.argmax(1))
    margins = margins[:, columns]
    logits = logits[:, columns]
    warn_of_one_sided_classes(held.classes, held.labels)

    def figures(scores: np.ndarray, threshold: float) -> dict[str, Any]:
        outcome = Ranking(scores, held.labels).above(threshold)
        classes = {name: _measure_class(outcome, column) for column, name in enumerate(held.classes)}
        return {"last": outcome.metrics, "classes": classes}

    prompted = np.isin(held.classes, predictor.model.bank.classes)
    if screen and prompted.any():
        result["prompted"] = 100 * float(np.isfinite(margins[:, prompted]).mean())
    elif prompted.all():
        result |= figures(margins, compute_least_margin(tagger.state.decision["tau"], tagger.config.pcd))
    return round_figures(result | ({"gated": figures(logits, 0)} if tagger.config.gate.enabled else {}))


def _with_one_class(held: Dataset) -> Dataset:
    one = (held.labels == 1).sum(1) == 1
    if not one.any():
        raise DDPError("--single needs images that show exactly one of the model's classes, and the data has none.")
    if not one.all():
        log.warning("Left out: %s images that show none of the classes, or several.", f"{(~one).sum():,}")
    return held.rows(np.flatnonzero(one))


def _count_confusions(classes: list[str], true: np.ndarray, picked: np.ndarray) -> dict[str, Any]:
    """For each true class, how often each class was picked."""
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (true, picked), 1)
    confusion = {name: dict(zip(classes, row, strict=True)) for name, row in zip(classes, counts.tolist(), strict=True)}
    return {"images": len(true), "accuracy": 100 * float((true == picked).mean()), "confusion": confusion}


def _measure_class(outcome: Outcome, column: int) -> dict[str, Any]:
    hits, false_tags, misses, rejections = outcome.confusion[:, column].tolist()
    return {
        "AP": float(outcome.ap[column]),
        "F1": float(outcome.f1[column]),
        "recall": 100 * hits / (hits + misses) if hits + misses else None,
        "precision": 100 * hits / (hits + false_tags) if hits + false_tags else None,
        "positives": hits + misses,
        "negatives": false_tags + rejections,
    }


def _is_same_data(given: Path, stored: Path) -> bool:
    """A stored path that is relative starts in the project, wherever the command runs."""
    ends_alike = not stored.is_absolute() and given.absolute().parts[-len(stored.parts) :] == stored.parts
    return ends_alike or mask_path(str(given.absolute())) == mask_path(str(stored))


def _read_labelled_images(
    config: Config, classes: list[str], data: str, settings: Mapping[str, Any], scratch: Path
) -> Dataset:
    path = resolve(data)
    # A model from the pipeline is judged on the pipeline's own images when it is given the pipeline's data.
    own = bool(config.scenario.tasks) and _is_same_data(path, Path(config.data.path))
    defaults = {} if own else {"data": DataConfig(), "scenario.unlabelled": "auto"}
    config = config.updated({**defaults, **settings})
    path = obtain(path, DOWNLOADS, scratch)
    held = read_both_sets(path, config.data)[1] if own else read_evaluation_set(open_splits(path), config.data)
    if not held.columns(classes).positives.any():
        raise DDPError(
            f"No image shows a class of the model. It has {join_some(classes)}; the data has {join_some(held.classes)}."
        )
    if unlabelled := [repr(name) for name in classes if name not in held.classes]:
        log.warning("Left out, since the data never names them: %s.", join_some(unlabelled))
    held = held.columns([name for name in classes if name in held.classes])
    return held.rows(find_evaluation_rows(config.scenario, held, held.classes))
