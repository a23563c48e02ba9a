"""A folder for each class, perhaps below train/, val/ and test/."""

from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.data.dataset import UNSPLIT, Dataset, Record, Splits, split_name
from ddp.data.images import entries, file_digest, find_images, is_image

NEGATIVES = "_none"


def find(path: Path) -> Splits:
    if next(find_images(path), None) is None:
        return {}
    folders = [entry for entry in entries(path) if entry.is_dir()]
    splits = {name: folder for folder in folders if (name := split_name(folder.name))}
    # A folder called `train` that holds only photographs is the vehicle.
    if folders and len(splits) == len(folders) and all(any(map(Path.is_dir, entries(f))) for f in folders):
        return {name: partial(_read, folder) for name, folder in splits.items()}
    return {UNSPLIT: partial(_read, path)}


def _read(root: Path) -> Dataset:
    folders = [entry for entry in entries(root) if entry.is_dir()]
    if folders and (loose := [entry for entry in entries(root) if is_image(entry)]):
        raise DDPError(
            f"{loose[0]} lies beside the class folders. Move it into one, or into {NEGATIVES}/ if it shows no class."
        )
    classes = {folder: [] if folder.name == NEGATIVES else [folder.name] for folder in folders or [root]}
    images: dict[bytes | Path, tuple[Path, list[str]]] = {}
    for folder, names in classes.items():
        for image in find_images(folder):
            # A photograph copied into several folders is one image with several labels.
            identity = file_digest(image) if image.is_file() and image.stat().st_size else image
            images.setdefault(identity, (image, []))[1].extend(names)
    return Dataset.of([Record(*found) for found in images.values()], [n for names in classes.values() for n in names])
