"""YOLO's layout: one text file of boxes an image, beside it or in a folder `labels` in the place of `images`."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError, listing
from ddp.base.files import read_text
from ddp.data.dataset import Dataset
from ddp.readers.annotations import holds_boxes
from ddp.readers.locate import locate
from ddp.readers.records import Record, dataset_of
from ddp.readers.splits import UNSPLIT, Splits, by_split, split_folders, split_name
from ddp.readers.walk import Walk, child, entries, find_images, is_file, is_folder
from ddp.readers.yolo_settings import Declared, declared_in, from_yaml, is_yaml

log = logging.getLogger(__name__)

MAX_BYTES = 16 * 2**20  # of one image's boxes
IMAGE_FOLDERS = ("images", "jpegimages")


def find(path: Path) -> Splits:
    if is_file(path):
        if not is_yaml(path):
            return {}
        root = path.parent
        declared = from_yaml(path)
    elif any(map(holds_boxes, Walk().files(path))) or _has_label_folder(path):
        root = path
        declared = declared_in(root)
        if declared is None and not child(root, "labels") and not split_folders(root):
            return {}
    else:
        return {}
    if declared is None:
        raise DDPError(f"{path} gives no class names for YOLO's labels. Add data.yaml with `names`, or classes.txt.")
    parts = _declared_splits(root, declared) or _splits_by_name(root)
    _check_for_orphans(root, [image for images in parts.values() for image in images])
    return {name: partial(_read, images, declared.names) for name, images in parts.items()}


def _has_label_folder(root: Path) -> bool:
    """Even if its files hold nothing, or nothing that looks like a box."""
    folders = [labels for folder in (root, *split_folders(root)) if (labels := child(folder, "labels"))]
    return any(file.suffix == ".txt" for folder in folders for file in Walk().files(folder))


def _place(root: Path, base: str, given: str) -> Path | None:
    """An export's own copy comes before whatever its path leads to: that may be `../train`, or of another machine."""
    parts = [part for part in given.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    inside = [root.joinpath(*parts[dropped:]) for dropped in range(len(parts))]
    candidates = [*inside[:1], root / base / given, root / given, *inside[1:]]
    if len(parts) > 1 and parts[-1].lower() in IMAGE_FOLDERS:
        candidates.pop()  # a missing test/images is not images/
    return next((place for place in candidates if is_folder(place) or is_file(place)), None)


def _images_at(place: Path, root: Path) -> list[Path]:
    if is_folder(place):
        return list(find_images(place))
    lines = [line.strip() for line in read_text(place).splitlines() if line.strip()]
    if repeated := [line for line, count in Counter(lines).items() if count > 1]:
        log.warning("%s repeats %s. Each counts once.", place, listing(repeated, most=5))
    return locate(list(dict.fromkeys(lines)), [place.parent, root, root / "images"], place)


def _declared_splits(root: Path, declared: Declared) -> dict[str, list[Path]]:
    parts = []
    for name, given in declared.splits:
        images = []
        for text in given:
            if place := _place(root, declared.base, text):
                images += _images_at(place, root)
            else:
                log.warning("%s: the split %s lies at %s, which is not there.", root, name, text)
        if images:
            parts.append((name, list(dict.fromkeys(images))))
    return by_split(parts, root)


def _splits_by_name(root: Path) -> dict[str, list[Path]]:
    """train.txt, train/ or images/train/, where no file declares any."""
    images = child(root, *IMAGE_FOLDERS)
    lists = [
        file for file in entries(root) if file.suffix == ".txt" and split_name(file.stem) and not holds_boxes(file)
    ]
    for places in (lists, split_folders(images) if images else [], split_folders(root)):
        parts = [(place.stem, found) for place in places if (found := _images_at(place, root))]
        if parts:
            return by_split(parts, root)
    return {UNSPLIT: list(find_images(images or root))}


def _label_file(image: Path) -> Path | None:
    parts = list(image.with_suffix(".txt").parts) if image.name else []
    folders = [index for index, part in enumerate(parts[:-1]) if part.lower() in IMAGE_FOLDERS]
    apart = [Path(*parts[:index], name, *parts[index + 1 :]) for index in folders[-1:] for name in ("labels", "Labels")]
    return next(filter(is_file, [*apart, Path(*parts)]), None)


def _check_for_orphans(root: Path, used: list[Path]) -> None:
    """An image without a file is a negative. But beside files without an image, the names have come apart."""
    files = {image: _label_file(image) for image in {*used, *find_images(root)}}
    claimed = set(files.values())
    orphans = [str(file.relative_to(root)) for file in Walk().files(root) if file not in claimed and holds_boxes(file)]
    bare = [image.name for image in used if files[image] is None]
    if orphans and bare:
        raise DDPError(
            f"{root}: {len(orphans)} label files match no image ({listing(orphans, most=5)}), and {len(bare)} images "
            f"have no label file ({listing(bare, most=5)}). Give each pair one name, or move those label files away."
        )
    if orphans:
        log.warning("%s: %d label files match no image: %s.", root, len(orphans), listing(orphans, most=5))


def _read(images: list[Path], names: dict[str, str]) -> Dataset:
    records = []
    for image in images:
        file = _label_file(image)
        present = []
        for number, line in enumerate(read_text(file, MAX_BYTES).splitlines() if file else [], 1):
            if line.strip():
                if (index := line.split()[0].removesuffix(".0")) not in names:
                    raise DDPError(
                        f"{file}, line {number}: {index[:40]!r} is not the number of one of {len(names)} classes."
                    )
                present.append(names[index])
        records.append(Record(image, present))
    return dataset_of(records, names.values())
