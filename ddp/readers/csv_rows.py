"""The rows of a label table, as spreadsheets and labelling tools save it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.base.files import read_text

MAX_BYTES = 256 * 2**20
MAX_LINE = 2**22
DELIMITERS = ",;\t"
IMAGE_COLUMNS = ("image", "filename", "filepath")  # ours and Label Studio's, Roboflow's, and FiftyOne's

csv.field_size_limit(MAX_LINE)  # a cell may hold a mask

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


def _split_lines(text: str) -> Iterator[str]:
    for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):  # StringIO would take four times the memory
        if line.end() - line.start() > MAX_LINE:
            raise csv.Error(f"it is past the limit of {MAX_LINE:,} characters")
        yield line[0]


def _parse_rows(path: Path, text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(_split_lines(text), delimiter=delimiter, skipinitialspace=True)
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


def _find_delimiter(path: Path, text: str) -> str:
    """The delimiter under which the first row has a column of images."""
    for delimiter in DELIMITERS:
        for index, (line, cells) in enumerate(islice(_parse_rows(path, text[:100_000], delimiter, strict=False), 20)):
            if any(cell.lower() in IMAGE_COLUMNS for cell in cells):
                if index:
                    raise DDPError(f"{path}: the header is on line {line}, below a title. Delete the lines above it.")
                return delimiter
    raise DDPError(f"{path}, line 1: a label table starts with a header that has the column `image`.")


def read_rows(path: Path) -> Iterator[Row]:
    """Those that hold something, the header first."""
    text = read_text(path, MAX_BYTES)
    return _parse_rows(path, text, _find_delimiter(path, text))
