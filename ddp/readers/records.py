"""What every reader produces: a record for each image, and from those a data set."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddp.base.errors import counted
from ddp.data.dataset import UNKNOWN, Dataset, check_names, clean_name


class Record(NamedTuple):
    path: Path
    present: Iterable[str]
    unknown: Iterable[str] = ()


def dataset_of(records: Sequence[Record], declared: Iterable[str] = ()) -> Dataset:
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


def overview(dataset: Dataset) -> str:
    unlabelled = int((dataset.labels != 1).all(1).sum())
    classes = counted(len(dataset.classes), "class", "classes")
    lines = [f"{counted(len(dataset), 'image')}, {classes}; {unlabelled:,} with no label. Positives:"]
    width = max(map(len, dataset.classes), default=0)
    for name, count, unknown in zip(
        dataset.classes, dataset.positives, (dataset.labels == UNKNOWN).sum(0), strict=True
    ):
        lines.append(f"  {name:<{width}} {count:>7,}" + (f"  ({unknown:,} unknown)" if unknown else ""))
    return "\n".join(lines)
