"""YOLO's layout: class names in data.yaml or classes.txt, and one text file of boxes an image."""

from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.base.files import read_text
from ddp.base.settings import parse_yaml
from ddp.data.dataset import UNSPLIT, Dataset, Record, Splits, split_name
from ddp.readers.walk import entries, find_images


def find(path: Path) -> Splits:
    folders = {split_name(f.name): (f, path / "labels" / f.name) for f in entries(path / "images") if f.is_dir()}
    folders |= {split_name(f.name): (f / "images", f / "labels") for f in entries(path) if (f / "images").is_dir()}
    splits = {name: pair for name, pair in folders.items() if name}
    whole = (path / "images", path / "labels") if (path / "labels").is_dir() else (path, path)
    pairs = splits or {UNSPLIT: whole}
    if not any(next(labels.glob("*.txt" if labels == path else "**/*.txt"), None) for _, labels in pairs.values()):
        return {}
    if names := _names(path):
        return {name: partial(_read, images, labels, names) for name, (images, labels) in pairs.items()}
    if pairs == {UNSPLIT: (path, path)}:
        return {}
    raise DDPError(f"{path} has YOLO labels but no class names. Add data.yaml with `names`, or classes.txt.")


def _names(root: Path) -> dict[str, str]:
    for file in entries(root):
        if file.suffix in (".yaml", ".yml"):
            content = parse_yaml(read_text(file), file, "base")
            if isinstance(content, dict) and isinstance(names := content.get("names"), dict | list):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {str(index): str(name) for index, name in pairs}
    for file in (root / "classes.txt", root / "obj.names", root / "labels" / "classes.txt"):
        if file.is_file():
            lines = [line for line in read_text(file).splitlines() if line.strip()]
            return {str(index): name for index, name in enumerate(lines)}
    return {}


def _read(images: Path, labels: Path, names: dict[str, str]) -> Dataset:
    records = []
    for image in find_images(images):
        file = labels / image.relative_to(images).with_suffix(".txt")
        present = []
        for number, line in enumerate(read_text(file).splitlines() if file.is_file() else [], 1):
            if line.strip():
                if (index := line.split()[0].removesuffix(".0")) not in names:
                    raise DDPError(
                        f"{file}, line {number}: {index!r} is not the number of one of {len(names)} classes."
                    )
                present.append(names[index])
        records.append(Record(image, present))
    return Dataset.of(records, names.values())
