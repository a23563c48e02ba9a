"""The feature store on disk: a folder for each encoding, and in it a file for each image's content. No torch.

A file appears by a rename and ends in its own checksum. So writers need no lock, and whatever a kill, a power cut or
a full disk leaves behind reads as absent. A library's files later move into the encoding's parts.
"""

import math
import os
import shutil
import stat
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from ddp.base.arrays import Arrays
from ddp.base.errors import DDPError
from ddp.base.files import write_bytes
from ddp.features.parts import DAY, Parts, split_digests

CHECKSUM_BYTES = 4
ENTRIES = "??/*.bin"
DRAFTS = "*/*.tmp"


def locate_store() -> Path:
    cache = Path(os.environ.get("DDP_CACHE") or user_cache_path("ddp", appauthor=False))
    folder = cache.expanduser().absolute() / "features"
    with suppress(OSError):  # a store that cannot be written says so when features are put into it
        _make_private(folder)
    return folder


def _make_private(folder: Path) -> None:
    """Features show what photographs are about. A folder that its group shares, or everybody, stays as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    mode = folder.stat().st_mode
    if mode & 0o077 and not mode & (stat.S_ISGID | stat.S_IWOTH):
        folder.chmod(0o700)
    shutil.rmtree(folder / "thumbnails", ignore_errors=True)  # which 0.2 kept, also of deleted photographs


def locate_notes() -> Path:
    """For what is not an image's features: folders' listings and words' vectors."""
    return locate_store() / "notes"


def _compute_checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")


@dataclass
class FeatureCache:
    """One encoding's features, under the SHA-256 of each image file."""

    folder: Path
    shape: tuple[int, ...]
    dtype: str = "<f2"
    most: float = math.inf  # bytes that the cache may grow to
    reserve: float = 0  # bytes that stay free on the disk
    refusal: str = ""  # why it takes no more, once that is so
    added: int = 0

    @cached_property
    def entry_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape) + CHECKSUM_BYTES

    def _file(self, digest: str) -> str:
        """Making a Path takes longer than reading an image's regions."""
        return f"{self.folder}/{digest[:2]}/{digest}.bin"

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.folder)

    def has_file(self, digest: str) -> bool:
        return os.path.isfile(self._file(digest))  # noqa: PTH113 (an unreadable folder is an empty one)

    def __contains__(self, digest: str) -> bool:
        return self.has_file(digest) or bool(self.parts.hold(split_digests([digest]))[0])

    def _read_packed(self, digest: str) -> np.ndarray | None:
        found = next(self.parts.find(split_digests([digest])), None)
        return found and found.arrays["values"][found.rows[0]].copy()

    def list_unpacked(self, digests: Sequence[str]) -> list[str]:
        return list(compress(digests, ~self.parts.hold(split_digests(digests))))

    def pack(self, digests: Sequence[str], columns: Arrays, shared: Arrays) -> None:
        """A new part takes the place of these images' files. Its column `values` has what they held."""
        self.parts.add({"digest": split_digests(digests)} | columns, shared)
        for digest in digests:
            Path(self._file(digest)).unlink(missing_ok=True)

    def read(self, digest: str) -> memoryview | None:
        path = self._file(digest)
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                content = memoryview(file.read())
                last_used = os.fstat(file.fileno()).st_mtime
        except OSError:
            return None
        values = content[:-CHECKSUM_BYTES]
        if not values or _compute_checksum(values) != content[-CHECKSUM_BYTES:]:
            return None
        if time.time() - last_used > DAY:
            with suppress(OSError):
                os.utime(path)  # pruning goes by the last use
        return values

    def write(self, digest: str, content: bytes) -> bool:
        """Whether it was kept."""
        try:
            self.refusal = self.refusal or self._limit_reached()
            if not self.refusal:
                write_bytes(Path(self._file(digest)), content + _compute_checksum(content), sync=False)
                self.added += 1
        except (OSError, DDPError) as error:
            self.refusal = f"cannot be written ({getattr(error.__cause__ or error, 'strerror', error)})"
        return not self.refusal

    def get(self, digest: str) -> np.ndarray | None:
        values = self.read(digest)
        if values is None or len(values) + CHECKSUM_BYTES != self.entry_bytes:
            return self._read_packed(digest)
        return np.frombuffer(values, self.dtype).reshape(self.shape)

    def put(self, digest: str, values: np.ndarray) -> bool:
        return self.write(digest, values.astype(self.dtype).tobytes())

    def free_bytes(self) -> float:
        self.folder.mkdir(parents=True, exist_ok=True)
        return max(0, shutil.disk_usage(self.folder).free - self.reserve)

    @cached_property
    def _entries_at_start(self) -> int:
        return len(self.parts) + sum(1 for _ in self.folder.glob(ENTRIES))

    def _limit_reached(self) -> str:
        if self.most < math.inf and (self._entries_at_start + self.added + 1) * self.entry_bytes > self.most:
            return f"has reached runtime.cache_gb={self.most / 1e9:g}"
        if self.free_bytes() < self.entry_bytes:
            return f"is on a disk with less than {self.reserve / 1e9:g} GB free"
        return ""
