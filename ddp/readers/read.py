"""From a path to the training and evaluation images."""

import logging
import os
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ddp.base.errors import DDPError
from ddp.data.dataset import Dataset, check_names, choose_classes
from ddp.data.scenario import choose_share
from ddp.readers import coco, folders, nus_wide, table, voc, yolo
from ddp.readers.records import STANDARD, UNSPLIT, Splits, recognise_split
from ddp.readers.walk import is_file, is_folder, report_skipped
from ddp.sections import DataConfig

log = logging.getLogger(__name__)

HELD_OUT = 5
LAYOUTS: list[tuple[str, Callable[[Path], Splits]]] = [
    ("NUS-WIDE", nus_wide.find),
    ("COCO", coco.find),
    ("VOC", voc.find),
    ("YOLO", yolo.find),
    ("a label table", table.find),
    ("COCO", coco.find_by_content),
    ("a label table", table.find_in_folder),
    ("a folder for each class", folders.find),
]


def open_splits(path: Path) -> Splits:
    path = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (links stay: a table's images lie beside the link)
    if not (is_file(path) or is_folder(path)):
        raise DDPError(f"There is no file or folder {path}.")
    if is_folder(path):
        report_skipped(path)
    for layout, find in LAYOUTS:
        if splits := find(path):
            log.info("Reading %s as %s.", path, layout)
            return {name: cache(read) for name, read in splits.items()}
    raise DDPError(f"{path} holds no images in a folder per class, and no VOC, COCO or YOLO data. Name a label table.")


def _find_filled(splits: Splits, names: list[str]) -> str | None:
    """An empty split counts as absent."""
    return next((name for name in names if name in splits and len(splits[name]())), None)


def _read(splits: Splits, config: DataConfig, key: str, preferred: list[str]) -> Dataset:
    wanted = getattr(config, key)
    names = preferred if wanted == "auto" else [wanted, recognise_split(wanted) or wanted]
    name = _find_filled(splits, names)
    if name is None:
        others = [other for other in splits if other not in names]
        if not others:
            raise DDPError("The data lists no images.")
        looked_for = " or ".join(name for name in dict.fromkeys(names) if name != UNSPLIT)
        usable = [other for other in others if key == "train_split" or other not in ("train", "trainval")]
        remedy = f" To use one of those, set data.{key}={min(usable, key=STANDARD.__contains__)}." if usable else ""
        problem = f"the data has no images in a split {looked_for}, only {', '.join(others)}"
        raise DDPError(f"data.{key}={wanted}: {problem}.{remedy}")
    if name != UNSPLIT:
        log.info("Using the split %r.", name)
    dataset = replace(splits[name](), split=name)
    return dataset.rows(range(len(dataset))[: config.limit])


def read_training_set(splits: Splits, config: DataConfig) -> Dataset:
    # Without a test split, `val` is the evaluation split and must stay out of training.
    tested = "trainval" in splits and _find_filled(splits, ["test"])
    preferred = ["trainval", "train"] if tested else ["train", "trainval"]
    return _read(splits, config, "train_split", [*preferred, UNSPLIT])


def read_evaluation_set(splits: Splits, config: DataConfig) -> Dataset:
    """With neither a test nor a val split, whichever there is."""
    return _read(splits, config, "eval_split", ["test", "val", *splits])


def _hold_out(path: Path, whole: Dataset, limit: int | None) -> tuple[Dataset, Dataset]:
    log.info("The data has no val or test split, so about one image in %d, chosen by its name, is held out.", HELD_OUT)
    out = np.array([zlib.crc32(os.fsencode(image.name)) % HELD_OUT == 0 for image in whole.paths])
    if out.all() or not out.any():
        raise DDPError(f"{path} has too few images to hold some out. Add a val or test split.")
    return whole.rows(np.flatnonzero(~out)[:limit]), replace(whole.rows(np.flatnonzero(out)[:limit]), split="held-out")


def _split_off_tuning(splits: Splits, config: DataConfig, train: Dataset, held: Dataset) -> tuple[Dataset, Dataset]:
    """The training images without those on which settings are chosen, and those."""
    if isinstance(config.tune_split, float):
        chosen = choose_share(train, config.tune_split)
        tune = replace(train.rows(np.flatnonzero(chosen)), split=f"{100 * config.tune_split:g}% of {train.split}")
        return train.rows(np.flatnonzero(~chosen)), tune
    unlimited = config.updated({"limit": None})
    tune = _read(splits, unlimited, "tune_split", [])
    taken = set(tune.paths)
    train = read_training_set(splits, unlimited) if held.split != "held-out" else train
    kept = [row for row, path in enumerate(train.paths) if path not in taken]
    if not kept or not taken.isdisjoint(held.paths):
        purpose = "evaluation" if kept else "training"
        raise DDPError(
            f"data.tune_split={config.tune_split} names the images that are needed for {purpose}. "
            "Name a third split, or hold out a share of the training images with data.tune_split=0.2."
        )
    name = train.split if len(kept) == len(train) else f"{train.split} without {tune.split}"
    return replace(train.rows(kept[: config.limit]), split=name), tune.rows(range(len(tune))[: config.limit])


def read_sets(path: Path, config: DataConfig) -> list[Dataset]:
    """The images for training, for evaluation and, with `tune_split`, for choosing. All have the same classes."""
    splits = open_splits(path)
    judged_on = [name for name in ("test", "val") if name != recognise_split(config.train_split)]
    if UNSPLIT in splits:
        train, held = _hold_out(path, replace(splits[UNSPLIT](), split=UNSPLIT), config.limit)
    elif config.eval_split == "auto" and not _find_filled(splits, judged_on):
        train, held = _hold_out(path, read_training_set(splits, config.updated({"limit": None})), config.limit)
    else:
        train = read_training_set(splits, config)
        held = _read(splits, config, "eval_split", judged_on)
    sets = [train, held]
    if config.tune_split:
        train, tune = _split_off_tuning(splits, config, train, held)
        sets = [train, held, tune]
    classes = sorted({name for images in sets for name in images.classes})
    check_names(classes)
    if config.classes:
        classes = sorted(choose_classes(config.classes, classes, "data.classes"))
    return [replace(images.columns(classes), benchmark=train.benchmark) for images in sets]


def read_both_sets(path: Path, config: DataConfig) -> tuple[Dataset, Dataset]:
    """The training and the evaluation images."""
    train, held, *_ = read_sets(path, config)
    return train, held
