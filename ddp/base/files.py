"""Reading text, writing files whole or not at all, and naming them in files that may be shared."""

import csv
import glob
import hashlib
import io
import json
import os
import secrets
import stat
from collections.abc import Collection, Iterable, Mapping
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


def read_json(path: Path, limit: int = MAX_TEXT, **options: Any) -> Any:
    try:
        return json.loads(read_text(path, limit), **options)
    except json.JSONDecodeError as error:
        raise DDPError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise DDPError(f"{path} is nested too deeply.") from None


def _copy_access(source: Path, target: Path) -> None:
    """Its owner, group and permissions, as far as the user and the file system allow. The owner may always write."""
    status = source.stat()
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():  # only root may give a file away
        with suppress(OSError):
            os.chown(target, owner, status.st_gid)
    with suppress(OSError):
        target.chmod(status.st_mode & 0o666 | stat.S_IWUSR)


def write_bytes(path: Path, content: bytes | memoryview, like: Path | None = None, sync: bool = True) -> None:
    """A kill or a full disk leaves the old file as it was. A symbolic link is replaced, not followed.

    The file keeps its owner and permissions, or gets those of `like`. Without `sync`, a power cut may damage it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.randbelow(10**9)}.tmp")
    try:
        if not like and path.exists() and path.stat().st_mode & stat.S_IWUSR:  # DVC's links are read-only
            like = path
        draft.touch(0o600 if like else 0o666)
        with draft.open("wb") as file:
            if like:
                _copy_access(like, draft)
            file.write(content)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise DDPError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from error
    finally:
        draft.unlink(missing_ok=True)


def resolve_target(path: Path) -> Path:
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


def escape_cell(value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_cell, row) for row in rows)
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Collection[str]) -> None:
    write_bytes(path, format_csv([columns, *([row[key] for key in columns] for row in rows)]).encode())


def digest_place(path: Path) -> str:
    """Tells two places apart, and reveals neither."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path.expanduser()))).hexdigest()[:8]


def mask_path(path: str) -> str:
    """An absolute path would give away the user's name. One within the working folder stays.

    Of any other, only its last name and a digest do.
    """
    if not Path(path).anchor and ".." not in Path(path).parts:
        return path
    place = Path(os.path.abspath(path))  # noqa: PTH100
    return f"{'home' if place == Path.home() else place.name} ({digest_place(place)})"


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_inputs(*inputs: object) -> str:
    """Files and folders count by their content."""
    parts = []
    for item in inputs:
        if isinstance(item, Path):
            parts += [digest_file(file) for file in sorted([item, *item.rglob("*")]) if file.is_file()]
        else:
            parts.append(repr(item))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
