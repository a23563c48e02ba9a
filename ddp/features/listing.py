"""The digests of a folder's files, kept so that an unchanged file is not read again. No torch, and no path is kept."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.errors import DDPError
from ddp.features.store import locate_notes

STAMP_BYTES = 16
DIGEST_BYTES = 32
HAS_CHANGE_TIME = os.name != "nt"  # Windows gives the time of creation in its place
SAMPLES = 4

Listing = dict[bytes, str]  # a digest for each stamp


def read_stamp(path: Path | str) -> bytes | None:
    """It changes when the file is written or replaced. None where there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (here and below, pathlib would take several times as long)
    except (OSError, ValueError):
        return None
    state = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    sample = b"" if HAS_CHANGE_TIME else _read_sample(Path(path), status.st_size)
    name = os.path.basename(path)  # noqa: PTH119
    return hashlib.sha256(os.fsencode(name) + repr(state).encode() + sample).digest()[:STAMP_BYTES]


def _read_sample(path: Path, size: int) -> bytes:
    """A few kilobytes from all over the file. An edit of a compressed picture changes all that comes after it."""
    parts = []
    with suppress(OSError), path.open("rb") as file:
        for part in range(SAMPLES + 1):
            file.seek(max(0, size * part // SAMPLES - 4096))
            parts.append(file.read(4096))
    return b"".join(parts)


def _locate_listing(folder: Path) -> Path:
    return locate_notes() / f"folder-{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]}.safetensors"


@lru_cache(maxsize=8)
def _read_listing(file: Path, version: bytes) -> Listing:
    """A damaged one is empty. The last few are kept, for a program that tags one photograph at a time."""
    try:
        rows = read_arrays(file)[0]["rows"]
    except (OSError, SafetensorError, ValueError, KeyError):
        return {}
    content = rows.tobytes()
    ends = range(STAMP_BYTES, len(content), rows.shape[1])  # of the stamps
    return {content[end - STAMP_BYTES : end]: content[end : end + DIGEST_BYTES].hex() for end in ends}


def read_listing(folder: Path) -> Listing:
    file = _locate_listing(folder)
    return _read_listing(file, version) if (version := read_stamp(file)) else {}


class Listings:
    """A file may be in the listing of its own folder, or of any above it. Each is read when it is first needed."""

    def __init__(self) -> None:
        self._found: dict[str, list[Listing]] = {}

    def _find_covering(self, folder: str) -> list[Listing]:
        if folder not in self._found:
            path = Path(folder).absolute()
            own = [listing] if (listing := read_listing(path)) else []
            above = self._find_covering(str(path.parent)) if path.parent != path else []
            self._found[folder] = own + above
        return self._found[folder]

    def digest(self, path: Path | str, present_stamp: bytes | None) -> str | None:
        if present_stamp is None:
            return None
        for listing in self._find_covering(os.path.dirname(path)):  # noqa: PTH120 (pathlib takes several times as long)
            if present_stamp in listing:
                return listing[present_stamp]
        return None


def write_listing(folder: Path, digests: Mapping[bytes, str]) -> None:
    content = b"".join(key + bytes.fromhex(digest) for key, digest in digests.items())
    with suppress(DDPError, OSError):  # the store says so when it cannot be written
        write_arrays(
            _locate_listing(folder), {"rows": np.frombuffer(content, np.uint8).reshape(-1, STAMP_BYTES + DIGEST_BYTES)}
        )
