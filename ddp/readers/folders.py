"""A folder for each class, perhaps below train/, val/ and test/."""

from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.data.dataset import UNSPLIT, Dataset, Record, Splits, split_name
from ddp.data.images import file_digest
from ddp.readers.walk import entries, find_images, is_image

NEGATIVES = "_none"


def find(path: Path) -> Splits:
    if next(find_images(path), None) is None:
        return {}
    folders = [entry for entry in entries(path) if entry.is_dir()]
    if tables := [entry for entry in entries(path) if entry.suffix.lower() in (".csv", ".tsv")]:
        raise DDPError(f"{path} holds {tables[0].name}. Name that file if it is the label table, or else move it away.")
    splits = {name: folder for folder in folders if (name := split_name(folder.name))}
    nested = [folder for folder in splits.values() if any(map(Path.is_dir, entries(folder)))]
    if len(splits) < 2 and not nested:  # a lone folder of photographs called `train` is the vehicle
        return {UNSPLIT: partial(_read, path)}
    if odd := [folder for folder in folders if folder not in nested]:
        raise DDPError(
            f"{path} has splits, but {odd[0].name}/ is not a train, val or test folder with a folder for each class. "
            "Move it away, or name one split's folder."
        )
    return {name: partial(_read, folder) for name, folder in splits.items()}


def _read(root: Path) -> Dataset:
    folders = [entry for entry in entries(root) if entry.is_dir()]
    if folders and (loose := [entry for entry in entries(root) if is_image(entry)]):
        raise DDPError(
            f"{loose[0]} lies beside the class folders. Move it into one, or into {NEGATIVES}/ if it shows no class."
        )
    classes = {folder: [] if folder.name == NEGATIVES else [folder.name] for folder in folders or [root]}
    images: dict[str | Path, tuple[Path, list[str]]] = {}
    for folder, names in classes.items():
        for image in find_images(folder):
            # A photograph copied into several folders is one image with several labels.
            identity = file_digest(image) if image.is_file() and image.stat().st_size else image
            images.setdefault(identity, (image, []))[1].extend(names)
    return Dataset.of([Record(*found) for found in images.values()], [n for names in classes.values() for n in names])
