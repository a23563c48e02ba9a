"""What a model is to learn from some data, checked before any training."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddp.base.errors import DDPError, join_some
from ddp.config import Config
from ddp.data.dataset import Dataset, check_names, choose_classes
from ddp.readers.folders import NEGATIVES
from ddp.readers.named import DOWNLOADS, obtain, resolve
from ddp.readers.read import open_splits, read_training_set
from ddp.readers.records import describe_dataset
from ddp.sections import DataConfig, ScenarioConfig

log = logging.getLogger(__name__)


class Lesson(NamedTuple):
    """Every image of the training split."""

    data: Dataset
    new: list[str]  # its classes that make a task
    corrected: list[str]  # known ones that it was asked to add to
    labelled: np.ndarray  # whether each image shows any class of the data, be it one that is left out here


def read_lesson(config: Config, known: Sequence[str], replace: bool, add: bool, scratch: Path) -> Lesson:
    """Generated images go to `scratch`."""
    if replace and add:
        raise DDPError("--add keeps what a class knows, and --replace forgets it. Give one of them.")
    found = read_training_set(open_splits(obtain(resolve(config.data.path), DOWNLOADS, scratch)), config.data)
    if not found.classes and known:
        shown_by_none = choose_classes(config.data.classes or known, known, "--classes")
        log.info("Found %s ordinary photographs, which show no class.", f"{len(found):,}")
        return Lesson(found.columns(shown_by_none), [], [], np.zeros(len(found), bool))
    classes = choose_classes(config.data.classes, found.classes, "--classes") if config.data.classes else found.classes
    if not classes:
        raise DDPError(f"{config.data.path} names no class.")
    check_names([*known, *classes])
    old = [name for name in classes if name in known]
    named = join_some(list(map(repr, old)))
    if old and replace:
        log.info("Learning anew: %s.", named)
    elif old and add:
        log.info("Adding to %s.", named)
    elif len(old) == len(classes):
        raise DDPError(
            f"No class is new: the model already has {named}. --add improves them, --replace learns them anew."
        )
    elif old:
        log.warning(
            "Ignoring the labels of %s, which the model already has. --add improves them, --replace learns them anew.",
            named,
        )
    new = [name for name in classes if replace or name not in known]
    data = found.columns(classes if add else new)
    log.info("Found %s", describe_dataset(data))
    data.columns(new).require_positives("Add images of it, or name the other classes with --classes.")
    return Lesson(data, new, old if add else [], (found.labels == 1).any(1))


def require_negatives(data: Dataset) -> None:
    """For a model with no background to stand in for them."""
    if everywhere := [repr(name) for name, labels in zip(data.classes, data.labels.T, strict=True) if labels.all()]:
        raise DDPError(
            f"No image is a negative for {join_some(everywhere)}, and the model has no background to stand in for "
            f"them. Add photographs of other things: a second class, a folder {NEGATIVES}/ beside the class folders, "
            "table rows with no label, or --library FOLDER."
        )


def configure_lesson(
    config: Config, data: str | os.PathLike[str], classes: Sequence[str] | None, settings: Mapping[str, Any]
) -> Config:
    source = DataConfig.parse({"path": os.fspath(data), "classes": [classes] if isinstance(classes, str) else classes})
    wanted = config.updated({"data": source, "scenario": ScenarioConfig(), **settings})
    has_other_encoder = wanted.backbone != config.backbone or wanted.teaching.quick != config.teaching.quick
    if has_other_encoder or wanted.runtime != config.runtime:
        raise DDPError("Give `backbone` and `runtime` settings, and teaching.quick, to ddp.create or ddp.load.")
    if wanted.prompts.sharing == "global" or wanted.runtime.processes * wanted.runtime.nodes > 1:
        raise DDPError("prompts.sharing=global and several processes are for the pipeline, not for `learn`.")
    if wanted.data.tune_split or not wanted.prompts.enabled:
        raise DDPError("data.tune_split and prompts.enabled=false are for the pipeline, not for `learn`.")
    wanted.check_loss()
    return wanted
