"""The rows of `predict` as files for programs: one stream, or a folder of parts from which a second run goes on."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ddp.base.errors import DDPError
from ddp.base.files import digest_inputs, format_csv, read_json, write_bytes, write_json
from ddp.library.files import Files
from ddp.model.policy import COLUMNS, Row
from ddp.readers.walk import require_places

PART_FILES = 1024  # photographs
PART = re.compile(r"\.?part-\d{6}-(?P<run>[0-9a-f]{8})-[0-9a-f]{8}\.\w+(\.unreadable)?")


def round_row(row: Row) -> Row:
    image, name, margin, score, present = row
    return image, name, None if margin is None else round(margin, 5), round(score, 6), present


def format_rows(rows: Iterable[Sequence[Any]], columns: Sequence[str], kind: str) -> str:
    """As csv without its header, or as jsonl."""
    if kind == "csv":
        return format_csv(rows)
    return "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def write_parquet(batches: Iterable[list[Row]], file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(zip(COLUMNS, (pa.string(), pa.string(), pa.float64(), pa.float64(), pa.bool_()), strict=True))
    with pq.ParquetWriter(file, schema) as writer:
        for rows in filter(None, batches):
            images, *others = zip(*map(round_row, rows), strict=True)
            writer.write_table(
                pa.table([[image.encode(errors="backslashreplace") for image in images], *others], schema)
            )


class TableParts:
    """A part's name says by what it was made, and from which files as they then were."""

    def __init__(self, folder: Path, kind: str, files: Files, run: object) -> None:
        """`run` stands for the model and the options. Its parts that are out of date are removed."""
        # A drive that is not mounted would make every part seem out of date.
        require_places(files.places)
        if empty := [place for place, found in files.folders.items() if not found]:
            raise DDPError(f"{empty[0]} holds no photographs, so {folder} is left as it is.")
        self.kind = kind
        run = digest_inputs((run, kind))[:8]
        self.parts = {
            folder / f"part-{number:06}-{run}-{digest_inputs(own.names, own.stamps)[:8]}.{kind}": own
            for number, own in enumerate(files.split(PART_FILES))
        }
        if folder.exists() and not folder.is_dir():
            raise DDPError(f"{folder} is a file. --output takes a folder, for the table's parts.")
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path: found["run"] for path in folder.iterdir() if (found := PART.fullmatch(path.name))}
        if set(earlier.values()) - {run}:
            raise DDPError(
                f"{folder} holds a table from another model, other options or other places. "
                "Remove it, or choose another --output."
            )
        for path in earlier.keys() - self.parts.keys() - set(map(self._locate_problems, self.parts)):
            path.unlink(missing_ok=True)
        self.waiting = {path: own for path, own in self.parts.items() if path not in earlier}

    @staticmethod
    def _locate_problems(part: Path) -> Path:
        """Hidden, so that a reader of the whole folder passes over it."""
        return part.with_name(f".{part.name}.unreadable")

    def list_earlier_problems(self) -> list[DDPError]:
        notes = (self._locate_problems(part) for part in self.parts if part not in self.waiting)
        return [DDPError(problem) for note in notes if note.exists() for problem in read_json(note)]

    def write(self, part: Path, rows: list[Row], problems: list[DDPError]) -> None:
        if problems:
            write_json(self._locate_problems(part), list(map(str, problems)))
        else:
            self._locate_problems(part).unlink(missing_ok=True)
        content = io.BytesIO()
        if self.kind == "parquet":
            write_parquet([rows], content)
        else:
            header = format_csv([COLUMNS]) if self.kind == "csv" else ""
            text = header + format_rows(map(round_row, rows), COLUMNS, self.kind)
            content.write(text.encode(errors="backslashreplace"))
        write_bytes(part, content.getvalue())
