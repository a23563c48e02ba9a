"""A folder for each class, perhaps below train/, val/ and test/."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.data.dataset import Dataset
from ddp.data.images import digest_image
from ddp.readers.annotations import find_annotation
from ddp.readers.records import UNSPLIT, Record, Splits, build_dataset, name_splits, recognise_split
from ddp.readers.walk import Walk, find_child, find_images, is_folder, is_image, list_entries, list_subfolders

NEGATIVES = "_none"
NO_CLASS = (NEGATIVES, "no_label")  # CVAT's name for the images that were given no tag
UNLABELLED = ("_unlabeled", "unlabeled", "unlabelled")  # as FiftyOne and Roboflow call those that nobody has looked at


def find(path: Path) -> Splits:
    if next(find_images(path), None) is None:
        return {}
    _refuse_annotations(path)
    folders = list_subfolders(path)
    if [folder.name for folder in folders] == ["default"] and list_subfolders(folders[0]):  # CVAT's one subset
        return {UNSPLIT: partial(_read, folders[0], path)}
    named = [folder for folder in folders if recognise_split(folder.name)]
    filled = [folder for folder in named if next(find_images(folder), None)]
    nested = [folder for folder in filled if list_subfolders(folder)]
    if len(named) < 2 and not nested:  # a lone folder of photographs called `train` is the vehicle
        return {UNSPLIT: partial(_read, path)}
    if odd := [folder for folder in folders if folder not in nested and (folder in filled or folder not in named)]:
        raise DDPError(
            f"{path} has splits, but {odd[0].name}/ is not a train, val or test folder with a folder for each class. "
            "Move it away, or name one split's folder."
        )
    return dict(name_splits([(folder.name, partial(_read, folder, path)) for folder in nested], path))


def _refuse_annotations(root: Path) -> None:
    """Where labels lie in files, the folders' names are not the classes."""
    if tables := [entry for entry in list_entries(root) if entry.suffix.lower() in (".csv", ".tsv")]:
        raise DDPError(f"{root} holds {tables[0].name}. Name that file if it is the label table, or else move it away.")
    masks = find_child(root, "images", "data", "jpegimages") and find_child(root, "labels", "masks", "annotations")
    if file := find_annotation(list(Walk().files(root)), root) or masks:
        raise DDPError(
            f"{root} holds the annotations {file.relative_to(root)}, in a layout that ddp does not read. Name the "
            "export's own folder, or export as COCO, YOLO with class names, VOC or a table. If the folders are the "
            "classes, move the annotations away."
        )


def _read(root: Path, *above: Path) -> Dataset:
    folders = list_subfolders(root)
    if folders and (loose := [entry for entry in list_entries(root) if is_image(entry)]):
        raise DDPError(
            f"{loose[0]} lies beside the class folders. Move it into one, or into {NEGATIVES}/ if it shows no class."
        )
    walk = Walk()
    images: dict[str | Path, tuple[Path, list[str]]] = {}
    closed = [entry for entry in list_entries(root) if is_folder(entry) and not os.access(entry, os.R_OK | os.X_OK)]
    for folder in folders + closed or [root]:
        for image in walk.images(folder, root, *above):
            images.setdefault(_identify(image), (image, []))[1].append(folder.name)
    if walk.unreadable:
        raise walk.unreadable[0]
    classes = [folder.name for folder in folders or [root] if folder.name.lower() not in NO_CLASS + UNLABELLED]
    records = []
    for image, names in images.values():
        is_unknown = all(name.lower() in UNLABELLED for name in names)
        if is_unknown and not classes:
            raise DDPError(f"{root} holds no class, and nothing is known of {names[0]}/. Give it as --library.")
        records.append(Record(image, [name for name in names if name in classes], classes if is_unknown else ()))
    return replace(build_dataset(records, classes), from_folders=True)


def _identify(image: Path) -> str | Path:
    """A photograph copied into several folders is one image with several labels. A bad file is named later."""
    try:
        return digest_image(image) if image.stat().st_size else image
    except (DDPError, OSError):
        return image
