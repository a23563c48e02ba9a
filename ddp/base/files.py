"""Reading text, and writing files whole or not at all."""

import csv
import io
import json
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ddp.base.errors import DDPError


def read_text(path: Path) -> str:
    content = path.read_bytes()
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DDPError(f"{path}, line {line}: the text encoding is not UTF-8. Save the file as UTF-8.") from None


def write_bytes(path: Path, content: bytes) -> None:
    """A kill or a full disk leaves the old file as it was. A symbolic link is replaced, not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists() and path.stat().st_mode & stat.S_IWUSR:  # DVC's links are read-only, and a new file is not
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise DDPError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from None
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(value, indent=indent, allow_nan=False) + "\n").encode())


def cell(value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: cell(value) for key, value in row.items()} for row in rows)
    write_bytes(path, text.getvalue().encode())
