"""NUS-WIDE's layout: a list of images for each split, and for each concept a file with a 0 or a 1 for each of them."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from ddp.base.errors import DDPError, join_some
from ddp.base.files import read_text
from ddp.data.dataset import UNKNOWN, Dataset, check_names
from ddp.readers.locate import locate
from ddp.readers.records import Splits, warn_of_left_out
from ddp.readers.walk import find_child, is_file, list_entries

log = logging.getLogger(__name__)
CONCEPTS = 81
VALUES = {"0": 0, "1": 1}


def _find_inside(root: Path, *names: str) -> list[Path]:
    """The root, and its folders of these names. Unpacking often leaves one in another."""
    children = filter(None, (find_child(root, name) for name in names))
    return [root, *(folder for child in children for folder in _find_inside(child, *names))]


def find(path: Path) -> Splits:
    folders = _find_inside(path, "imagelist")
    lists = {
        split: file
        for folder in folders
        for split in ("train", "test")
        if (file := find_child(folder, f"{split}imagelist.txt"))
    }
    return {split: partial(_read, path, split, file) for split, file in lists.items()}


def _read_concept(file: Path, image_list: Path, count: int) -> list[int]:
    lines = [line.strip() for line in read_text(file).rstrip().split("\n")]
    if len(lines) != count:
        raise DDPError(f"{file} has {len(lines):,} lines, and {image_list.name} lists {count:,} images.")
    if odd := [str(number) for number, line in enumerate(lines, 1) if line not in VALUES]:
        log.warning("%s: a label that is neither 0 nor 1 counts as unknown, on line %s.", file, join_some(odd, most=5))
    return [VALUES.get(line, UNKNOWN) for line in lines]


def _read(root: Path, split: str, image_list: Path) -> Dataset:
    """Many copies lack the photographs that Flickr has lost, so those are left out."""
    names = [line.strip() for line in read_text(image_list).splitlines() if line.strip()]
    beside = [file for folder in _find_inside(root, "groundtruth", "traintestlabels") for file in list_entries(folder)]
    suffix = f"_{split}.txt"
    files = {
        file.name[len("labels_") : -len(suffix)]: file
        for file in beside
        if Path(file.name.lower()).match(f"labels_*{suffix}")
    }
    if not files:
        raise DDPError(f"{root} lacks NUS-WIDE's labels, Groundtruth/TrainTestLabels/Labels_*_{split.title()}.txt.")
    classes = sorted(files)
    check_names(classes)
    labels = np.array([_read_concept(files[name], image_list, len(names)) for name in classes], np.int8).T
    paths = locate(names, _find_inside(root, "flickr", "images", "image"), image_list)
    is_there = np.array(list(map(is_file, paths)), bool)
    if not is_there.any():
        raise DDPError(f"{root} holds none of the images that {image_list.name} lists. They belong in Flickr/.")
    warn_of_left_out(root, "listed images are missing", [names[row] for row in np.flatnonzero(~is_there)])
    return Dataset(paths, classes, labels, "nus-wide" if len(classes) == CONCEPTS else None).rows(
        np.flatnonzero(is_there)
    )
