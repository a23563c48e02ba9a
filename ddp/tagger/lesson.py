"""What a model is to learn from some data, checked before any training."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ddp.base.errors import DDPError, listing
from ddp.config import Config
from ddp.data.dataset import Dataset, check_names, choose_classes
from ddp.readers.folders import NEGATIVES
from ddp.readers.named import DOWNLOADS, obtain, resolved
from ddp.readers.read import open_splits, training_set
from ddp.readers.records import overview

log = logging.getLogger(__name__)


def read_lesson(config: Config, known: Sequence[str], replace: bool, scratch: Path) -> Dataset:
    """Every image of the training split, with the labels of the classes to learn. Generated images go to `scratch`."""
    found = training_set(open_splits(obtain(resolved(config.data.path), DOWNLOADS, scratch)), config.data)
    classes = choose_classes(config.data.classes, found.classes, "--classes") if config.data.classes else found.classes
    if not classes:
        raise DDPError(f"{config.data.path} names no class.")
    check_names([*known, *classes])
    if old := [repr(name) for name in classes if name in known]:
        if replace:
            log.info("Learning anew: %s.", listing(old))
        elif len(old) == len(classes):
            raise DDPError(f"No class is new: the model already has {listing(old)}. Use --replace to learn them anew.")
        else:
            log.warning(
                "Ignoring the labels of %s, which the model already has. --replace learns them anew.", listing(old)
            )
    lesson = found.columns([name for name in classes if replace or name not in known])
    log.info("Found %s", overview(lesson))
    lesson.require_positives("Add images of it, or name the other classes with --classes.")

    # Later on, the gate's background stands in for negatives.
    everywhere = [repr(name) for name, labels in zip(lesson.classes, lesson.labels.T, strict=True) if labels.all()]
    if everywhere and not (known and config.gate.enabled):
        raise DDPError(
            f"No image is a negative for {listing(everywhere)}, and the model has no background to stand in for them. "
            f"Add photographs of other things: a second class, a folder {NEGATIVES}/ beside the class folders, "
            "or table rows with no label."
        )
    return lesson
