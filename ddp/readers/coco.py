"""COCO's layout: one JSON file for each split, which lists the images, the categories and the annotations."""

import logging
import re
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO

from ddp.base.errors import DDPError, join_some
from ddp.base.files import read_json
from ddp.data.dataset import Dataset
from ddp.readers.annotations import resembles_coco
from ddp.readers.locate import locate
from ddp.readers.records import UNSPLIT, Record, Splits, build_dataset, list_split_folders, name_splits, recognise_split
from ddp.readers.walk import find_child, is_file, list_entries, list_subfolders

log = logging.getLogger(__name__)

MAX_BYTES = 2**31  # COCO's own largest file has 0.45 GB
SOME_CLASSES = {"airplane", "hair drier", "potted plant", "toothbrush", "zebra"}


def find(path: Path) -> Splits:
    """A JSON file itself, or those with the usual names."""
    if is_file(path):
        return {UNSPLIT: partial(_read, path, "")} if path.suffix.lower() == ".json" else {}
    listed = list_entries(find_child(path, "annotations") or path / "annotations")
    files = [(file.stem.removeprefix("instances_"), file) for file in listed if file.match("instances_*.json")]
    of_roboflow = [folder / "_annotations.coco.json" for folder in list_subfolders(path)]
    files += [(file.parent.name, file) for file in of_roboflow if is_file(file)]
    alone = [(UNSPLIT, file) for name in ("_annotations.coco.json", "annotations.json") if is_file(file := path / name)]
    if files:  # another split's file may have another name
        known = {recognise_split(_without_year(name)) for name, _ in files}
        files += [
            (name, file)
            for name, file in _recognise_files(path)
            if recognise_split(_without_year(name)) not in {*known, None}
        ]
    return _name_splits(files or alone[:1], path)


def find_by_content(path: Path) -> Splits:
    """Label Studio's result.json, FiftyOne's labels.json, or any other name."""
    return _name_splits(_recognise_files(path), path)


def _recognise_files(path: Path) -> list[tuple[str, Path]]:
    files = [(folder.name, file) for folder in list_split_folders(path) for file in _list_files(folder)]
    for file in _list_files(path):
        words = [word for word in re.split(r"[\W_]", file.stem) if recognise_split(_without_year(word))]
        files.append((words[0] if len(words) == 1 else file.stem.removeprefix("person_keypoints_"), file))
    return files


def _list_files(folder: Path) -> list[Path]:
    candidates = list_entries(folder) + list_entries(find_child(folder, "annotations") or folder / "annotations")
    return list(filter(resembles_coco, candidates))


def _without_year(name: str) -> str:
    return re.sub(r"\d{4}$", "", name)


def _name_splits(files: list[tuple[str, Path]], path: Path) -> Splits:
    readers = [(name, partial(_read, file, name)) for name, file in sorted(files)]
    splits: Splits = dict(name_splits(readers, path))
    for name, reader in readers:
        if name[-4:].isdigit() and (standard := recognise_split(_without_year(name))):
            splits.pop(UNSPLIT, None)
            splits[name] = reader
            splits.setdefault(standard, reader)  # train2014 is also `train`, and ahead of train2017
    return splits


def _drop_outline(item: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a file, so each is dropped as soon as it is read."""
    if "image_id" not in item or "category_id" not in item:
        return item
    kept = {key: item.get(key) for key in ("id", "image_id", "category_id")}
    return kept | {"iscrowd": int(item.get("iscrowd") or 0)}


def _load(file: Path) -> COCO:
    content = read_json(file, MAX_BYTES, object_hook=_drop_outline)
    coco = COCO()
    coco.dataset = {key: content[key] for key in ("images", "categories")}
    coco.dataset["annotations"] = content.get("annotations") or []
    with redirect_stdout(None):  # it prints its progress
        coco.createIndex()
    return coco


def _name_classes(categories: dict[Any, dict[str, Any]], used: set[Any]) -> dict[Any, str]:
    """A category that only groups others is no class."""
    names = {key: "" if item["name"] is None else str(item["name"]) for key, item in categories.items()}
    members = Counter(item.get("supercategory") for item in categories.values())

    def groups_others(key: Any) -> bool:
        return members[names[key]] > (categories[key].get("supercategory") == names[key])

    return {key: name for key, name in names.items() if key in used or not groups_others(key)}


def _is_benchmark(file: Path, names: dict[Any, str]) -> bool:
    """COCO's classes, under its own ids or file names. A labelling tool may offer the same classes."""
    official = names.get(90) == "toothbrush" or re.search(r"(train|val)\d{4}", file.stem)
    return len(names) == 80 and set(names.values()) > SOME_CLASSES and bool(official)


def _check_ids(coco: COCO, file: Path) -> None:
    """pycocotools takes any id on trust."""
    for kind, key, known, used in (
        ("images", "image_id", coco.imgs, coco.imgToAnns),
        ("categories", "category_id", coco.cats, coco.catToImgs),
    ):
        if shared := [item["id"] for item in coco.dataset[kind] if known[item["id"]] != item]:
            raise DDPError(f"{file}: two {kind} have the id {shared[0]!r}, so their labels cannot be told apart.")
        if strays := sorted(map(repr, used.keys() - known.keys())):
            raise DDPError(
                f"{file}: annotations have the {key} {join_some(strays, most=5)}, which the file does not list."
            )
    counts = Counter(item["id"] for item in coco.dataset["annotations"] if item["id"] is not None)
    if repeated := [repr(key) for key, count in counts.items() if count > 1]:
        log.warning("%s: several annotations have the id %s. All of them count.", file, join_some(repeated, most=5))


def _list_image_folders(file: Path, split: str) -> list[Path]:
    beside = file.parent
    root = beside.parent
    split = split or file.stem.removeprefix("instances_")
    own = [base / inner / split for base in (root, beside) for inner in ("", "images")]
    return [*own, beside, beside / "images", beside / "data", root / "images", root]


def _read(file: Path, split: str) -> Dataset:
    try:
        coco = _load(file)
        _check_ids(coco, file)
        names = _name_classes(coco.cats, set(coco.catToImgs))
        file_names = [image["file_name"].strip() for image in coco.imgs.values()]
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise DDPError(
            f"{file} is not a COCO annotation file: a key, id or value is missing or wrong ({error}). "
            "Export the labels as COCO, YOLO, VOC or a table."
        ) from None
    if coco.imgs and not names:
        raise DDPError(f"{file} is not a COCO annotation file: it lists no `categories`.")

    benchmark = _is_benchmark(file, names)
    paths = dict(zip(coco.imgs, locate(file_names, _list_image_folders(file, split), file), strict=True))
    present: dict[Path, list[str]] = {path: [] for path in paths.values()}
    if twice := [path.name for path, count in Counter(paths.values()).items() if count > 1]:
        log.warning("%s lists %s under several ids. Each gets the labels of all.", file, join_some(twice, most=5))
    for image, annotations in coco.imgToAnns.items():
        counted = [item for item in annotations if not (benchmark and item["iscrowd"])]
        present[paths[image]] += [names[item["category_id"]] for item in counted]
    dataset = build_dataset([Record(*labelled) for labelled in present.items()], names.values())
    return replace(dataset, benchmark="coco") if benchmark else dataset
