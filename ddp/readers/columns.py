"""Which columns of a table hold its labels, and how to read them."""

import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ddp.base.errors import DDPError
from ddp.data.dataset import clean_name

VALUES = {"": None} | dict.fromkeys(["1", "1.0", "1.00", "1,0", "1,00", "true"], True)
VALUES |= dict.fromkeys(["0", "0.0", "0.00", "0,0", "0,00", "false"], False)
NAME_COLUMNS = ("label", "class", "ground_truth")  # what tools call a column of names
BOX = {"width", "height", "xmin", "ymin", "xmax", "ymax"}
LABEL_STUDIO = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"}

Labels = Callable[[dict[str, str], str], dict[str, bool]]
"""From a row's cells, and where it stands, to the classes that it says are present or absent."""


def _read_joined(column: str, row: dict[str, str], where: str) -> dict[str, bool]:
    if "\n" in row[column] or "\r" in row[column]:
        raise DDPError(f"{where}: a cell has a line break in it, or a quotation mark is not closed on its line.")
    if row[column].startswith(("['", '["')):
        raise DDPError(f"{where}: the labels are written as a list. Join an image's labels with |.")
    return {name: True for name in map(clean_name, row[column].split("|")) if name}


def _read_flags(classes: Sequence[str], row: dict[str, str], where: str) -> dict[str, bool]:
    known = {}
    for name in classes:
        if (text := row[name.lower()]).lower() not in VALUES:
            raise DDPError(
                f"{where}: {text!r} in the column {name!r} should be 1, 0 or blank. "
                "Without a `labels` column, every column but `image` and `split` is a class."
            )
        if (value := VALUES[text.lower()]) is not None:
            known[name] = value
    return known


def _read_answer(column: str, row: dict[str, str], where: str) -> dict[str, bool]:
    """Label Studio's: one choice, or JSON with several choices or with regions."""
    if not row[column].startswith(("[", "{")):
        return dict.fromkeys(filter(None, [clean_name(row[column])]), True)
    try:
        content = json.loads(row[column])
        items = content if isinstance(content, list) else [content]
        lists = [[item] if isinstance(item, str) else _find_names(item) for item in items]
        return {clean_name(name): True for names in lists for name in names}
    except (ValueError, TypeError, AttributeError, LookupError, StopIteration, RecursionError):
        raise DDPError(f"{where}: the column {column!r} holds neither choices nor labelled regions.") from None


def _find_names(item: dict[str, Any]) -> list[str]:
    if "taxonomy" in item:
        return [path[-1] for path in item["taxonomy"]]
    return next(names for key, names in item.items() if key.endswith(("choices", "labels")) and isinstance(names, list))


def _read_with_commas(column: str, row: dict[str, str], where: str) -> dict[str, bool]:
    return _read_joined(column, {column: row[column].replace(",", "|")}, where)


def choose_reader(
    where: str, image_key: str, names: list[str], rows: Iterable[dict[str, str]]
) -> tuple[list[str], Labels]:
    """From the columns beside the image's and `split`: the classes that they declare, and how to read a row."""
    keys = [name.lower() for name in names]

    def holds_names(key: str) -> bool:
        return any(row[key].lower() not in VALUES for row in rows)

    if {"annotation_id", "annotator"} <= set(keys):  # Label Studio
        answers = [key for key in keys if key not in LABEL_STUDIO]
        if len(answers) != 1:
            raise DDPError(f"{where}: the labels could be in any of {answers}. Delete the columns that hold none.")
        return [], partial(_read_answer, answers[0])
    if "labels" in keys and (image_key == "image" or holds_names("labels")):
        return [], partial(_read_joined, "labels")
    if set(keys) == BOX | {"class"}:  # a row for each box
        return [], partial(_read_joined, "class")
    if len(keys) == 1 and keys[0].endswith(".label"):  # FiftyOne
        return [], partial(_read_joined if keys[0].count(".") == 1 else _read_with_commas, keys[0])
    if len(keys) == 1 and keys[0] in NAME_COLUMNS and holds_names(keys[0]):
        return [], partial(_read_joined, keys[0])
    classes = [name for name in names if (image_key, name) != ("filename", "Unlabeled")]  # Roboflow's negatives
    if not classes:
        raise DDPError(f"{where}: add a `labels` column, or one 0/1 column for each class.")
    return classes, partial(_read_flags, classes)


def check_separators(table: Path, first_lines: Mapping[str, int], alone: Container[str]) -> None:
    """A label with a comma or a semicolon is one name if it stands `alone` in some cell, and no part is a label too."""
    for name, line in first_lines.items():
        parts = [clean_name(part) for part in re.split("[,;]", name)]
        if len(parts) > 1 and (name not in alone or any(part in first_lines for part in parts)):
            raise DDPError(
                f"{table}, line {line}: {name!r} may be one label or several. Join an image's labels with | alone. "
                "If it is one name, give each class a column of 0 and 1."
            )


def is_joined(labels: Labels) -> bool:
    """Whether its cells hold names that are joined by hand, and not a tool's own list."""
    return isinstance(labels, partial) and labels.func is _read_joined
