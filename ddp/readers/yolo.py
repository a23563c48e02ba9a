"""YOLO's layout: one text file of boxes an image, beside it or in a folder `labels` in the place of `images`."""

import logging
import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError, join_some
from ddp.base.files import read_text
from ddp.data.dataset import Dataset
from ddp.readers.annotations import IMAGE_NAME, glance, holds_boxes
from ddp.readers.locate import MOST_DROPPED, locate
from ddp.readers.records import (
    UNSPLIT,
    Record,
    Splits,
    build_dataset,
    list_split_folders,
    name_splits,
    recognise_split,
    warn_of_left_out,
)
from ddp.readers.walk import SUFFIXES, Walk, find_child, find_images, is_file, is_folder, list_entries, list_subfolders
from ddp.readers.yolo_settings import Declared, from_yaml, is_yaml, read_declared

log = logging.getLogger(__name__)

MAX_BYTES = 16 * 2**20  # of one image's boxes
IMAGE_FOLDERS = ("images", "jpegimages")


def find(path: Path) -> Splits:
    """`path` is the folder, or its YAML or .data file."""
    if is_file(path) and (is_yaml(path) or path.suffix == ".data"):
        root = path.parent
        declared = from_yaml(path) if is_yaml(path) else read_declared(root)
    elif is_folder(path) and (_has_label_folder(path) or _has_boxes_of_an_image(path)):
        root = path
        declared = read_declared(root)
        if declared is None and not _has_label_folder(root):
            return {}
    else:
        return {}
    if declared is None:
        raise DDPError(f"{path} gives no class names for YOLO's labels. Add data.yaml with `names`, or classes.txt.")
    log.info("The class names are those of %s.", declared.file.name)
    parts = _read_declared_splits(root, declared) or _find_splits(root)
    _check_pairs(root, [image for images in parts.values() for image in images])
    for name in [name for name, images in parts.items() if len(parts) > 1 and not any(map(_find_label_file, images))]:
        log.warning("%s: the split %s has no label file, and counts as absent.", root, name)
        del parts[name]
    return {name: partial(_read, images, declared.names) for name, images in parts.items()}


def _has_boxes_of_an_image(root: Path) -> bool:
    files = list(Walk().files(root))
    stems = {file.stem for file in files if file.suffix.lower() in SUFFIXES}
    return any(holds_boxes(file) for file in files if file.stem in stems)


def _has_label_folder(root: Path) -> bool:
    """Even if its files hold nothing, or nothing that looks like a box."""
    folders = [labels for folder in (root, *list_split_folders(root)) if (labels := find_child(folder, "labels"))]
    return any(file.suffix == ".txt" for folder in folders for file in Walk().files(folder))


def _locate(root: Path, base: str, given: str) -> Path | None:
    """Roboflow writes `../train` for its own train/, Darknet `data/` for its own folder, and others absolute paths."""
    given = given.replace("\\", "/")
    parts = [part for part in given.split("/") if part not in ("", ".", "..")][-MOST_DROPPED:]
    candidates = [root / base / given] if base not in ("", ".") and not Path(base).is_absolute() else []
    candidates += [root.joinpath(*parts), root / base / given, root / given]
    if given.startswith("/") or given[1:2] == ":":
        of_split = len(parts) > 1 and recognise_split(parts[-2])  # a missing test/images is not images/
        candidates += [root.joinpath(*parts[dropped:]) for dropped in range(1, len(parts) - bool(of_split))]
    elif parts[:1] in (["data"], [root.name]):
        candidates.append(root.joinpath(*parts[1:]))
    return next((place for place in candidates if is_folder(place) or is_file(place)), None)


def _list_images(place: Path, root: Path) -> list[Path]:
    if is_folder(place):
        return list(find_images(place))
    lines = [line.strip() for line in read_text(place).splitlines() if line.strip()]
    if repeated := [line for line, count in Counter(lines).items() if count > 1]:
        log.warning("%s repeats %s. Each counts once.", place, join_some(repeated, most=5))
    return locate(list(dict.fromkeys(lines)), [place.parent, root, root / "images"], place)


def _read_declared_splits(root: Path, declared: Declared) -> dict[str, list[Path]]:
    parts = []
    for name, given in declared.splits:
        images = []
        for text in given:
            if place := _locate(root, declared.base, text):
                images += _list_images(place, root)
            else:
                log.warning("%s: the split %s lies at %s, which is not there.", root, name, text)
        if images:
            parts.append((name, list(dict.fromkeys(images))))
    return name_splits(parts, root)


def _recognise_split(name: str) -> str | None:
    return recognise_split(re.sub(r"^autosplit_|\d{4}$", "", name))


def _find_splits(root: Path) -> dict[str, list[Path]]:
    """images/train/, train/ or train.txt, where no file declares any."""
    images = find_child(root, *IMAGE_FOLDERS)
    texts = [file for file in list_entries(root) if file.suffix == ".txt"]
    lists = [file for file in texts if _recognise_split(file.stem) and IMAGE_NAME.search(glance(file))]
    for places in (list_subfolders(images) if images else [], list_subfolders(root), lists):
        parts = [
            (name, found)
            for place in places
            if (name := _recognise_split(place.stem)) and (found := _list_images(place, root))
        ]
        if parts:
            return name_splits(parts, root)
    return {UNSPLIT: list(find_images(images or root))}


def _list_label_places(image: Path) -> list[Path]:
    parts = list(image.with_suffix(".txt").parts) if image.name else []
    folders = [index for index, part in enumerate(parts[:-1]) if part.lower() in IMAGE_FOLDERS]
    names = ("labels", "Labels")
    apart = [Path(*parts[:index], name, *parts[index + 1 :]) for index in folders[::-1] for name in names]
    return [*apart, Path(*parts)]


def _find_label_file(image: Path) -> Path | None:
    return next(filter(is_file, _list_label_places(image)), None)


def _check_pairs(root: Path, used: list[Path]) -> None:
    """An image without a file is a negative. But beside files without an image, the names have come apart."""
    files = {image: _find_label_file(image) for image in {*used, *find_images(root)}}
    unused = sorted(str(image.relative_to(root)) for image in files.keys() - set(used) if files[image])
    warn_of_left_out(root, "labelled images are in no split", unused)
    claims = Counter(files[image] for image in set(used) if files[image])
    if shared := [str(file) for file, count in claims.items() if count > 1]:
        raise DDPError(
            f"Several images have the name of {join_some(shared, most=5)}, so the labels could be those of any."
        )

    folders = {
        place.parent
        for image in {image.parent: image for image in used}.values()
        for place in _list_label_places(image)
    }
    nearby = {file for folder in folders for file in list_entries(folder)}
    if not any(files.values()):
        nearby = set(Walk().files(root))
    orphans = [os.path.relpath(file, root) for file in sorted(nearby - set(files.values())) if holds_boxes(file)]
    bare = [image.name for image in used if files[image] is None]
    if orphans and bare:
        raise DDPError(
            f"{root}: {len(orphans)} label files match no image ({join_some(orphans, most=5)}), and {len(bare)} images "
            f"have no label file ({join_some(bare, most=5)}). Give each pair one name, or move those label files away."
        )
    if orphans:
        log.warning("%s: %d label files match no image: %s.", root, len(orphans), join_some(orphans, most=5))


def _read(images: list[Path], names: dict[str, str]) -> Dataset:
    records = []
    for image in images:
        file = _find_label_file(image)
        present = []
        for number, line in enumerate(read_text(file, MAX_BYTES).splitlines() if file else [], 1):
            if line.strip():
                if (index := re.sub(r"\.0+$", "", line.split()[0])) not in names:
                    raise DDPError(
                        f"{file}, line {number}: {index[:40]!r} is not the number of one of {len(names)} classes."
                    )
                present.append(names[index])
        records.append(Record(image, present))
    return build_dataset(records, names.values())
