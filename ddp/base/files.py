"""Reading text, and writing files whole or not at all."""

import csv
import glob
import io
import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ddp.base.errors import DDPError

MAX_TEXT = 256 * 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise DDPError(f"{path} is not a file.")
        if path.stat().st_size > limit:
            raise DDPError(f"{path} is past the limit of {limit / 2**20:,.4g} MiB for such a file.")
        return path.read_bytes()
    except OSError as error:
        raise DDPError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int = MAX_TEXT) -> str:
    content = read_bytes(path, limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DDPError(f"{path}, line {line}: the text encoding is not UTF-8. Save the file as UTF-8.") from None


def _copy_access(source: Path, target: Path) -> None:
    """Its owner, group and permissions, as far as the user and the file system allow. The owner may always write."""
    status = source.stat()
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():  # only root may give a file away
        with suppress(OSError):
            os.chown(target, owner, status.st_gid)
    with suppress(OSError):
        target.chmod(status.st_mode & 0o666 | stat.S_IWUSR)


def write_bytes(path: Path, content: bytes, like: Path | None = None) -> None:
    """A kill or a full disk leaves the old file as it was. A symbolic link is replaced, not followed.

    The file keeps its owner and permissions, or gets those of `like`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        if not like and path.exists() and path.stat().st_mode & stat.S_IWUSR:  # DVC's links are read-only
            like = path
        draft.touch(0o600 if like else 0o666)
        with draft.open("wb") as file:
            if like:
                _copy_access(like, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise DDPError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from None
    finally:
        draft.unlink(missing_ok=True)


def writable_target(path: Path) -> Path:
    """Where a file that a user named is to be written: through any link, and never over a protected file."""
    target = Path(os.path.realpath(path))
    if path.is_symlink() and not os.path.exists(target):  # noqa: PTH110 (pathlib raises on a loop)
        raise DDPError(f"{path} is a link to {path.readlink()}, which is not there. Mend the link, or remove it.")
    if target.exists() and not target.is_file():
        raise DDPError(f"{path} is not a file.")
    if target.exists() and not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise DDPError(f"{path} is write-protected. Work on a copy, or make it writable.")
    return target


def remove_drafts(path: Path) -> None:
    """Those that killed runs left of this file. The caller must be its only writer."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.tmp"):
        if draft.name[len(path.name) + 2 :].removesuffix(".tmp").isdigit():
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
