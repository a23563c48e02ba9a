"""The splits that data declares, under their standard names."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ddp.base.errors import DDPError
from ddp.data.dataset import Dataset
from ddp.readers.walk import subfolders

UNSPLIT = "all"
STANDARD = ("train", "val", "test")
SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}

Splits = dict[str, Callable[[], Dataset]]
"""A reader for each split, since reading one can be slow. Data without splits has the single key UNSPLIT."""
Part = TypeVar("Part")


def split_name(name: str) -> str | None:
    """The standard name of a split as people spell it, or None for any other word."""
    name = SPELLINGS.get(name.lower(), name.lower())
    return name if name in STANDARD else None


def by_split(parts: Iterable[tuple[str, Part]], where: Path) -> dict[str, Part]:
    """Other names stay as they are, for data.train_split to choose. One alone, such as `default`, is no split."""
    found: dict[str, Part] = {}
    spelled: dict[str, str] = {}
    for given, part in parts:
        name = "trainval" if given.lower() == "trainval" else split_name(given) or given
        if name in found:
            raise DDPError(f"{where} has the split {name} twice, as {spelled[name]} and as {given}. Move one away.")
        found[name] = part
        spelled[name] = given
    if len(found) == 1 and not found.keys() & {*STANDARD, "trainval"}:
        return dict(zip([UNSPLIT], found.values(), strict=True))
    return found


def split_folders(folder: Path) -> list[Path]:
    return [inner for inner in subfolders(folder) if split_name(inner.name)]
