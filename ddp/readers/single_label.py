"""Single-label data sets, in the layouts that CoOp's users have."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from ddp.base.errors import DDPError, join_some
from ddp.base.files import read_json, read_text
from ddp.data.dataset import Dataset, Examples, Labelled, check_names, clean_name
from ddp.readers.read import read_both_sets
from ddp.readers.walk import find_images, list_entries
from ddp.sections import DataConfig

IMAGE_FOLDERS = ("images", "101_ObjectCategories", "jpg", "SUN397", "2750", "UCF-101-midframes", "")
VARIANT_FOLDERS = ("imagenetv2-matched-frequency-format-val", "imagenet-a", "imagenet-r", "images")


def read_labelled(path: Path) -> Labelled:
    if path.name.startswith("split_zhou_") and path.is_file():
        return _read_zhou(path)
    if found := sorted(path.glob("split_zhou_*.json")):
        if len(found) > 1:
            raise DDPError(f"{path} has several split files. Name one: {join_some([file.name for file in found])}.")
        return _read_zhou(found[0])
    if (path / "variants.txt").is_file():
        return _read_aircraft(path)
    if (path / "classnames.txt").is_file():
        return _read_imagenet(path)
    train, test = read_both_sets(path, DataConfig())
    return Labelled(path.stem, train.classes, _as_examples(train), _as_examples(test))


def _as_examples(dataset: Dataset) -> Examples:
    present = dataset.labels == 1
    if odd := [str(path) for path, count in zip(dataset.paths, present.sum(1), strict=True) if count != 1]:
        raise DDPError(f"DPC needs exactly one label an image, unlike: {join_some(odd, most=5)}.")
    return list(zip(map(str, dataset.paths), present.argmax(1).tolist(), strict=True))


def _read_zhou(file: Path) -> Labelled:
    try:
        splits = TypeAdapter(dict[str, list[tuple[str, NonNegativeInt, str]]]).validate_python(read_json(file))
    except ValidationError as error:
        where = "/".join(map(str, error.errors()[0]["loc"])) or "the top"
        raise DDPError(f"{file}, at {where}: each split should be a list of [path, label, class name].") from None
    if not (splits.get("train") and splits.get("test")):
        raise DDPError(f"{file} needs images under both `train` and `test`.")
    names: dict[int, str] = {}
    for _, label, name in splits["train"] + splits["test"]:
        if names.setdefault(label, clean_name(name)) != clean_name(name):
            raise DDPError(f"{file} calls the label {label} both {names[label]!r} and {name!r}.")
    check_names(names.values())
    number = {label: index for index, label in enumerate(sorted(names))}
    parts = splits["train"], splits["test"]
    train, test = ([(name.replace("\\", "/"), number[label]) for name, label, _ in part] for part in parts)
    folders = [file.parent / name for name in IMAGE_FOLDERS]
    found = {folder: sum((folder / name).is_file() for name, _ in train[:20]) for folder in folders}
    folder = max(folders, key=lambda folder: (found[folder], folder == file.parent))
    train, test = ([(str(folder / name), label) for name, label in part] for part in (train, test))
    return Labelled(file.stem.removeprefix("split_zhou_"), [names[label] for label in number], train, test)


def _read_pairs(file: Path) -> list[tuple[str, str]]:
    """The first word of each line, and the rest."""
    pairs = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if len(words := line.split(None, 1)) == 2:
            pairs.append((words[0], clean_name(words[1])))
        elif words:
            raise DDPError(f"{file}, line {number}: expected an id, a space and a class name.")
    return pairs


def _read_aircraft(root: Path) -> Labelled:
    classes = [name for name in map(clean_name, read_text(root / "variants.txt").splitlines()) if name]

    def examples(split: str) -> Examples:
        pairs = _read_pairs(file := root / f"images_variant_{split}.txt")
        if unknown := sorted({name for _, name in pairs} - set(classes)):
            raise DDPError(f"{file} names {join_some(unknown)}, which variants.txt lacks.")
        return [(str(root / "images" / f"{image}.jpg"), classes.index(name)) for image, name in pairs]

    return Labelled("FGVCAircraft", classes, examples("train"), examples("test"))


def _read_imagenet(root: Path) -> Labelled:
    """ImageNet itself, or a variant, which has test images only and perhaps fewer classes."""
    names = dict(_read_pairs(root / "classnames.txt"))
    wnids = {str(index): wnid for index, wnid in enumerate(sorted(names))} | {wnid: wnid for wnid in names}
    places = [root / "images" / "val", root / "val", *(root / name for name in VARIANT_FOLDERS), root]
    test = next(place for place in places if place.is_dir())

    def folders(place: Path) -> dict[str, Path]:
        found = [folder for folder in list_entries(place) if folder.is_dir()]
        if unknown := [folder.name for folder in found if folder.name not in wnids]:
            raise DDPError(f"{place} has the folders {join_some(unknown, most=5)}, which classnames.txt does not name.")
        return {wnids[folder.name]: folder for folder in found}

    def examples(found: dict[str, Path], order: Sequence[str]) -> Examples:
        return [
            (str(image), label)
            for label, wnid in enumerate(order)
            if wnid in found
            for image in find_images(found[wnid])
        ]

    parts = folders(test.with_name("train")) if test.name == "val" else {}, folders(test)
    order = sorted(parts[0] | parts[1])
    return Labelled(root.name, [names[wnid] for wnid in order], examples(parts[0], order), examples(parts[1], order))
