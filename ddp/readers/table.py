"""A label table: `image`, then either `labels` joined by | or one 0/1 column a class, and perhaps `split`."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.base.files import read_text
from ddp.data.dataset import UNSPLIT, Dataset, Record, Splits, clean_name, split_name

MAX_BYTES = 256 * 2**20
DELIMITERS = ",;\t"
VALUES = {"": None} | dict.fromkeys(["1", "1.0", "1.00", "1,0", "1,00", "true"], True)
VALUES |= dict.fromkeys(["0", "0.0", "0.00", "0,0", "0,00", "false"], False)


def find(path: Path) -> Splits:
    if not path.is_file():
        return {}
    if path.stat().st_size > MAX_BYTES:
        raise DDPError(f"{path} is past the limit of {MAX_BYTES // 2**20} MiB for a label table.")
    if path.suffix.lower() in (".yaml", ".yml"):
        raise DDPError(f"{path} is not a label table. For YOLO data, name the folder that holds it.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DDPError(f"{path} is a workbook. Save the sheet as CSV (UTF-8).")
    text = read_text(path)
    rows = _rows(path, text, _delimiter(path, text))
    header_line, header = next(rows)
    keys = [name.lower() for name in header]
    if twice := [name for name, key in zip(header, keys, strict=True) if key and keys.count(key) > 1]:
        raise DDPError(f"{path}, line {header_line}: the columns {twice} have one name, or differ only in case.")
    classes = [] if "labels" in keys else [name for name in header if name.lower() not in ("", "image", "split")]
    if "labels" not in keys and not classes:
        raise DDPError(f"{path}, line {header_line}: add a `labels` column, or one 0/1 column for each class.")

    images: dict[Path, tuple[str, dict[str, bool]]] = {}
    for line, cells in rows:
        where = f"{path}, line {line}"
        if any(cells[len(header) :]):
            raise DDPError(f"{where}: more cells than the header has. Join an image's labels with |.")
        row = dict.fromkeys(keys, "") | dict(zip(keys, cells, strict=False))
        if any("\n" in row.get(key, "") or "\r" in row.get(key, "") for key in ("image", "labels", "split")):
            raise DDPError(f"{where}: a cell has a line break in it, or a quotation mark is not closed on its line.")
        if not row["image"]:
            raise DDPError(f"{where}: the `image` cell is empty.")
        split = split_name(row["split"]) if "split" in row else UNSPLIT
        if split is None:
            raise DDPError(f"{where}: the split is {row['split']!r}, and should be train, val or test.")
        known = _columns(row, classes, where) if classes else _joined(row["labels"])
        first_split, labels = images.setdefault(_image_path(path.parent, row["image"]), (split, {}))
        if first_split != split or any(labels.get(name, value) != value for name, value in known.items()):
            raise DDPError(f"{where}: {row['image']} stands on an earlier line with another split or opposite labels.")
        labels.update(known)
    if not images:
        raise DDPError(f"{path} has a header and no rows.")

    records: dict[str, list[Record]] = {}
    for image, (split, labels) in images.items():
        present, unknown = [name for name in labels if labels[name]], [name for name in classes if name not in labels]
        records.setdefault(split, []).append(Record(image, present, unknown))
    return {split: partial(Dataset.of, found, classes) for split, found in records.items()}


def _rows(path: Path, text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with their line numbers."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if strict and any(delimiter in "".join(cell.splitlines()[1:]) for cell in row):  # it has swallowed rows
                raise csv.Error("a quotation mark is not closed on its line")
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DDPError(f"{path}, line {line}: {error}.") from None


def _delimiter(path: Path, text: str) -> str:
    """The delimiter under which the first row has an `image` column."""
    for delimiter in DELIMITERS:
        for index, (line, cells) in enumerate(islice(_rows(path, text[:100_000], delimiter, strict=False), 20)):
            if "image" in map(str.lower, cells):
                if index:
                    raise DDPError(f"{path}: the header is on line {line}, below a title. Delete the lines above it.")
                return delimiter
    raise DDPError(f"{path}, line 1: a label table starts with a header that has the column `image`.")


def _joined(cell: str) -> dict[str, bool]:
    return {name: True for name in map(clean_name, cell.split("|")) if name}


def _columns(row: dict[str, str], classes: list[str], where: str) -> dict[str, bool]:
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


def _image_path(folder: Path, cell: str) -> Path:
    """macOS stores accents decomposed, while spreadsheets compose them."""
    cell = cell.replace("\\", "/")
    spellings = [] if cell.isascii() else [folder / unicodedata.normalize(form, cell) for form in ("NFC", "NFD")]
    return next((path for path in spellings if path.exists()), folder / cell)
