"""From a path to the training and evaluation images."""

import logging
import os
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddp.base.errors import DDPError
from ddp.data.dataset import UNSPLIT, Dataset, Splits, check_names, choose_classes
from ddp.readers import coco, folders, table, voc, yolo
from ddp.readers.config import DataConfig

log = logging.getLogger(__name__)

HELD_OUT = 5


def open_splits(path: Path) -> Splits:
    path = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (links stay: a table's images lie beside the link)
    if not path.exists():
        raise DDPError(f"There is no file or folder {path}.")
    for layout in (coco, table, voc, yolo, folders):
        if splits := layout.find(path):
            return splits
    raise DDPError(f"{path} holds no images in a folder per class, and no VOC, COCO or YOLO data. Name a label table.")


def _read(splits: Splits, config: DataConfig, key: str, preferred: list[str]) -> Dataset:
    wanted = getattr(config, key)
    name = next((name for name in (preferred if wanted == "auto" else [wanted]) if name in splits), None)
    if name is None:
        looked_for = " or ".join(preferred) if wanted == "auto" else wanted
        raise DDPError(f"data.{key}={wanted}: the data has no split {looked_for}, only {', '.join(splits)}.")
    dataset = splits[name]()
    if not len(dataset):
        raise DDPError(f"The split {name!r} has no images.")
    if name != UNSPLIT:
        log.info("Using the split %r.", name)
    return dataset.rows(range(len(dataset))[: config.limit])


def training_set(splits: Splits, config: DataConfig) -> Dataset:
    # Without a test split, `val` is the evaluation split and must stay out of training.
    preferred = ["trainval", "train", UNSPLIT] if "test" in splits else ["train", "trainval", UNSPLIT]
    return _read(splits, config, "train_split", preferred)


def evaluation_set(splits: Splits, config: DataConfig, last_resort: str = UNSPLIT) -> Dataset:
    return _read(splits, config, "eval_split", ["test", "val", last_resort])


def both_sets(path: Path, config: DataConfig) -> tuple[Dataset, Dataset]:
    """The training and the evaluation images, with the same classes."""
    splits = open_splits(path)
    if UNSPLIT not in splits:
        train, held = training_set(splits, config), evaluation_set(splits, config)
    elif path.is_file() and path.suffix.lower() != ".json":
        raise DDPError(f"{path}: the pipeline needs a `split` column that says train, val or test.")
    else:
        log.info("The data has no splits, so about one image in %d, chosen by its name, is held out.", HELD_OUT)
        whole = splits[UNSPLIT]()
        out = np.array([zlib.crc32(os.fsencode(image.name)) % HELD_OUT == 0 for image in whole.paths])
        if out.all() or not out.any():
            raise DDPError(f"{path} has too few images to hold some out. Add train/ and test/ folders.")
        train, held = (whole.rows(np.flatnonzero(chosen)[: config.limit]) for chosen in (~out, out))
    if shared := len(set(train.paths) & set(held.paths)):
        log.warning("%d evaluation images are also training images, so the figures will flatter.", shared)
    classes = sorted({*train.classes, *held.classes})
    check_names(classes)
    if config.classes:
        classes = sorted(choose_classes(config.classes, classes, "data.classes"))
    return train.columns(classes), replace(held.columns(classes), benchmark=train.benchmark)
