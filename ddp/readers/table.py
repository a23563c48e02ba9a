"""A label table: `image`, then either `labels` joined by | or one 0/1 column a class, and perhaps `split`."""

from collections import Counter
from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.data.dataset import MAX_CLASSES
from ddp.readers.annotations import IMAGE_FOLDERS, is_annotation
from ddp.readers.columns import check_separators, choose_reader, is_joined
from ddp.readers.csv_rows import IMAGE_COLUMNS, Row, read_rows
from ddp.readers.locate import locate
from ddp.readers.records import UNSPLIT, Record, Splits, build_dataset, list_split_folders, name_splits, recognise_split
from ddp.readers.walk import find_images, is_file, list_entries, list_subfolders

MAX_COLUMNS = 16_384  # with the empty ones, of which a spreadsheet may write that many


def find(path: Path) -> Splits:
    if not is_file(path):
        return {}
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DDPError(f"{path} is a workbook. Save the sheet as CSV (UTF-8).")
    if path.suffix.lower() == ".xml":
        raise DDPError(f"{path} is not a label table. For VOC, name its folder. From CVAT, export as COCO 1.0.")
    if not (splits := _read(path)):
        raise DDPError(f"{path} has a header and no rows.")
    return splits


def find_in_folder(path: Path) -> Splits:
    """One table at the top, or one in each split's folder."""
    folders = [folder for folder in list_split_folders(path) if next(find_images(folder), None)]
    own = [(folder.name, table) for folder in folders if (table := _find_only_table(folder))]
    if own and len(own) == len(folders):
        tables = [(name, splits) for name, table in own if (splits := _read(table))]
        if any(UNSPLIT not in splits for _, splits in tables):
            raise DDPError(f"{path} has splits both as folders and as a column. Name one table.")
        return name_splits([(name, splits[UNSPLIT]) for name, splits in tables], path)
    table = _find_only_table(path)
    return find(table) if table else {}


def _find_only_table(folder: Path) -> Path | None:
    """Beside folders that might be classes, a table must be named."""
    if any(inner.name.lower() not in IMAGE_FOLDERS for inner in list_subfolders(folder)):
        return None
    tables = [file for file in list_entries(folder) if file.suffix.lower() in (".csv", ".tsv") and is_annotation(file)]
    if len(tables) > 1:
        raise DDPError(f"{folder} holds {tables[0].name} and {tables[1].name}. Name the label table.")
    return tables[0] if tables else None


def _check_header(where: str, header: list[str]) -> list[str]:
    keys = [name.lower() for name in header]
    counts = Counter(filter(None, keys))
    if len(counts) > MAX_CLASSES + 2 or len(keys) > MAX_COLUMNS:
        raise DDPError(f"{where}: the table has {len(keys):,} columns, and the limit is {MAX_CLASSES:,} classes.")
    if twice := [name for name in header if counts[name.lower()] > 1]:
        raise DDPError(f"{where}: the columns {twice[:4]} have one name, or differ only in case.")
    return keys


def _name_cells(path: Path, keys: list[str], row: Row) -> dict[str, str]:
    line, cells = row
    if any(cells[len(keys) :]):
        raise DDPError(f"{path}, line {line}: more cells than the header has. Join an image's labels with |.")
    return dict.fromkeys(keys, "") | dict(zip(keys, cells, strict=False))


def _read(path: Path) -> Splits:
    lines = read_rows(path)
    header_line, header = next(lines)
    at_header = f"{path}, line {header_line}"
    keys = _check_header(at_header, header)
    rows = list(lines)
    if not (image_key := next((key for key in IMAGE_COLUMNS if key in keys), None)):
        raise DDPError(f"{at_header}: a label table starts with a header that has the column `image`.")
    others = [name for name in header if name.lower() not in ("", image_key, "split")]
    classes, labels_in = choose_reader(at_header, image_key, others, (_name_cells(path, keys, row) for row in rows))
    column = keys.index(image_key)
    names = [cells[column] if column < len(cells) else "" for _, cells in rows]
    as_written = any(is_file(path.parent / name) for name in names[:100])
    paths = locate(names, [path.parent / inner for inner in ([""] if as_written else ["", "images", "data"])], path)

    images: dict[Path, tuple[str, dict[str, bool]]] = {}
    first_lines: dict[str, int] = {}  # of each label that a cell names
    alone: set[str] = set()
    for row, name, image in zip(rows, names, paths, strict=True):
        where = f"{path}, line {row[0]}"
        cells = _name_cells(path, keys, row)
        if not name:
            raise DDPError(f"{where}: the `image` cell is empty.")
        if "\n" in name or "\r" in name:
            raise DDPError(f"{where}: a cell has a line break in it, or a quotation mark is not closed on its line.")
        split = recognise_split(cells["split"]) if "split" in cells else UNSPLIT
        if split is None:
            raise DDPError(f"{where}: the split is {cells['split']!r}, and should be train, val or test.")
        known = labels_in(cells, where)
        first_split, labels = images.setdefault(image, (split, {}))
        if first_split != split or any(labels.get(key, value) != value for key, value in known.items()):
            raise DDPError(f"{where}: {name} stands on an earlier line with another split or opposite labels.")
        labels.update(known)
        for label in known if is_joined(labels_in) else ():
            first_lines.setdefault(label, row[0])
        alone.update(known if len(known) == 1 else ())
    check_separators(path, first_lines, alone)

    records: dict[str, list[Record]] = {}
    for image, (split, labels) in images.items():
        present = [name for name in labels if labels[name]]
        records.setdefault(split, []).append(Record(image, present, [name for name in classes if name not in labels]))
    return {split: partial(build_dataset, found, classes) for split, found in records.items()}
