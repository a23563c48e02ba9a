"""What every reader produces: a record for each image, a data set from those, and its splits."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ddp.base.errors import DDPError, format_count, join_some
from ddp.data.dataset import UNKNOWN, Dataset, check_names, clean_name
from ddp.readers.walk import list_subfolders

log = logging.getLogger(__name__)
UNSPLIT = "all"
STANDARD = ("train", "val", "test")
SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}

Splits = dict[str, Callable[[], Dataset]]
"""A reader for each split, since reading one can be slow. Data without splits has the single key UNSPLIT."""
Part = TypeVar("Part")


class Record(NamedTuple):
    path: Path
    present: Iterable[str]
    unknown: Iterable[str] = ()


def build_dataset(records: Sequence[Record], declared: Iterable[str] = ()) -> Dataset:
    names = {*declared, *(name for record in records for name in record.present)}
    classes = sorted({clean_name(name) for name in names})
    check_names(classes)
    position = {name: index for index, name in enumerate(classes)}
    column = {name: position[clean_name(name)] for name in names}
    labels = np.zeros((len(records), len(classes)), np.int8)
    for row, record in enumerate(records):
        labels[row, [column[name] for name in record.unknown]] = UNKNOWN
        labels[row, [column[name] for name in record.present]] = 1
    return Dataset([record.path for record in records], classes, labels)


def describe_dataset(dataset: Dataset) -> str:
    unlabelled = int((dataset.labels != 1).all(1).sum())
    classes = format_count(len(dataset.classes), "class", "classes")
    lines = [f"{format_count(len(dataset), 'image')}, {classes}; {unlabelled:,} with no label. Positives:"]
    width = max(map(len, dataset.classes), default=0)
    unknowns = (dataset.labels == UNKNOWN).sum(0)
    for name, count, unknown in zip(dataset.classes, dataset.positives, unknowns, strict=True):
        lines.append(f"  {name:<{width}} {count:>7,}" + (f"  ({unknown:,} unknown)" if unknown else ""))
    return "\n".join(lines)


def recognise_split(name: str) -> str | None:
    """The standard name of a split as people spell it, or None for any other word."""
    name = SPELLINGS.get(name.lower(), name.lower())
    return name if name in STANDARD else None


def name_splits(parts: Iterable[tuple[str, Part]], where: Path) -> dict[str, Part]:
    """Other names stay as they are, for data.train_split to choose. One alone, such as `default`, is no split."""
    found: dict[str, Part] = {}
    spelled: dict[str, str] = {}
    for given, part in parts:
        name = "trainval" if given.lower() == "trainval" else recognise_split(given) or given
        if name in found:
            raise DDPError(f"{where} has the split {name} twice, as {spelled[name]} and as {given}. Move one away.")
        found[name] = part
        spelled[name] = given
    if len(found) == 1 and not found.keys() & {*STANDARD, "trainval"}:
        return dict(zip([UNSPLIT], found.values(), strict=True))
    return found


def list_split_folders(folder: Path) -> list[Path]:
    return [inner for inner in list_subfolders(folder) if recognise_split(inner.name)]


def warn_of_left_out(root: Path, what: str, names: Sequence[str]) -> None:
    if names:
        log.warning("%s: %d %s and are left out: %s.", root, len(names), what, join_some(names, most=3))
