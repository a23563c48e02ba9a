"""The large files of the feature store. Each is an Arrow table with a row for each image, which is mapped. No torch.

A part appears by a rename, and never changes. Its name has its checksum, which is compared whenever the file's size or
times are new. A damaged part is removed, and its images read as absent.
"""

import json
import mmap
import os
import secrets
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from ddp.base.arrays import Arrays
from ddp.base.errors import DDPError
from ddp.base.files import write_bytes

DAY = 24 * 3600
FOLDER = "parts"
STATE_BYTES = 24  # at the start of a part's note: its size and times when its checksum was right


def split_digests(digests: Sequence[str]) -> np.ndarray:
    """As four numbers each, which NumPy can search for, [N, 4]"""
    return np.frombuffer(bytes.fromhex("".join(digests)), "<u8").reshape(-1, 4)


def _today() -> int:
    return int(time.time() // DAY)


def _read_state(file: Path) -> bytes:
    status = file.stat()
    return np.array([status.st_size, status.st_mtime_ns, status.st_ctime_ns], "<i8").tobytes()


@lru_cache(maxsize=2)  # any more would keep a whole library in the process's memory
def _map_table(file: Path, state: bytes) -> Arrays:
    import pyarrow as pa

    with file.open("rb") as opened:
        mapped = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_COPY)  # torch wants arrays that could be written to
    whole = pa.py_buffer(mapped)
    table = pa.ipc.open_file(whole).get_batch(0)
    arrays = safetensors.numpy.load(table.schema.metadata[b"shared"])
    for field, column in zip(table.schema, table.columns, strict=True):
        dtype, shape = json.loads(field.metadata[b"array"])
        arrays[field.name] = np.ndarray(shape, dtype, mapped, column.buffers()[-1].address - whole.address)
    return arrays


def take_rows(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows that follow one another cost no copy.

    Scattered ones are asked for first. Otherwise the system would read far around each, and so most of the part.
    """
    if (np.diff(rows) == 1).all():
        return column[rows[0] : rows[-1] + 1]
    mapped = column.base
    if isinstance(mapped, mmap.mmap) and hasattr(mmap, "MADV_WILLNEED") and column.strides[0] > mmap.PAGESIZE:
        first = column.ctypes.data - np.frombuffer(mapped, np.uint8).ctypes.data
        for start in (first + rows * column.strides[0]).tolist():
            before = start % mmap.PAGESIZE
            mapped.madvise(mmap.MADV_WILLNEED, start - before, before + column.strides[0])
    return column[rows]


class Part:
    """Its note, a small file beside it, also has the day on which each row was last used."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.note = file.with_suffix(".used")
        self._checked = b""

    def _read_note(self) -> bytes:
        with suppress(OSError):
            return self.note.read_bytes()
        return b""

    def _check(self, state: bytes) -> bool:
        if self._read_note()[:STATE_BYTES] == state:
            return True
        if not self.file.name.startswith(f"{zlib.crc32(self.file.read_bytes()):08x}"):
            self.remove()
            return False
        self._write_note(state, self.read_days(len(_map_table(self.file, state)["digest"])))
        return True

    def _write_note(self, state: bytes, days: np.ndarray) -> None:
        with suppress(DDPError, OSError):  # a store may be read-only
            write_bytes(self.note, state + days.astype("<u2").tobytes(), sync=False)

    def is_sound(self) -> bool:
        """False once it is gone or damaged."""
        with suppress(OSError):
            state = _read_state(self.file)
            if state == self._checked or self._check(state):
                self._checked = state
                return True
        return False

    def read(self) -> Arrays | None:
        """Its columns, and the arrays that all its rows share."""
        with suppress(OSError):
            return _map_table(self.file, self._checked) if self.is_sound() else None
        return None

    def read_days(self, count: int) -> np.ndarray:
        days = self._read_note()[STATE_BYTES:]
        return np.frombuffer(days, "<u2").copy() if len(days) == 2 * count else np.full(count, _today())

    def mark_used(self, rows: np.ndarray, count: int) -> None:
        """Pruning goes by the last use."""
        days = self.read_days(count)
        if (days[rows] < _today()).any():
            days[rows] = _today()
            self._write_note(self._checked, days)

    def remove(self) -> None:
        _map_table.cache_clear()  # Windows removes no file that is mapped
        with suppress(OSError):
            self.file.unlink(missing_ok=True)
            self.note.unlink(missing_ok=True)


class _Index(NamedTuple):
    version: int | None = None  # the folder's time
    parts: Sequence[Part] = ()
    digests: np.ndarray = np.zeros((0, 4), "<u8")  # of all their rows, one part after another
    starts: np.ndarray = np.zeros(1, int)  # of each part among those
    order: np.ndarray = np.zeros(0, int)  # which sorts them by their first number
    firsts: np.ndarray = np.zeros(0, "<u8")  # so sorted


class Found(NamedTuple):
    """Some of the images that were asked for, which lie in one part."""

    asked: np.ndarray  # their places among those
    rows: np.ndarray  # in the part, ascending
    arrays: Arrays


class Parts:
    """Those of one encoding. It notices what other processes add and remove."""

    def __init__(self, encoding: Path) -> None:
        self.folder = encoding / FOLDER
        self._index = _Index()

    def list_parts(self) -> list[Part]:
        return list(map(Part, sorted(self.folder.glob("*.arrow"))))

    def _read_index(self) -> _Index:
        try:
            version = os.stat(self.folder).st_mtime_ns  # noqa: PTH116 (it runs for each image)
        except OSError:
            return _Index()
        earlier = self._index
        if version != earlier.version:
            known = {part.file: (part, own) for part, own in zip(earlier.parts, self._split(earlier), strict=False)}
            held = [known.get(part.file) or (part, self._read_digests(part)) for part in self.list_parts()]
            digests = np.concatenate([earlier.digests[:0], *(own for _, own in held)])
            starts = np.cumsum([0, *(len(own) for _, own in held)])
            order = np.argsort(digests[:, 0], kind="stable")
            self._index = _Index(version, [part for part, _ in held], digests, starts, order, digests[order, 0])
        return self._index

    @staticmethod
    def _split(index: _Index) -> list[np.ndarray]:
        return np.split(index.digests, index.starts[1:-1])

    @staticmethod
    def _read_digests(part: Part) -> np.ndarray:
        arrays = part.read()
        return arrays["digest"].copy() if arrays else _Index().digests

    def __len__(self) -> int:
        return len(self._read_index().digests)

    def _locate(self, digests: np.ndarray) -> tuple[_Index, np.ndarray]:
        """Each one's place in the index, or −1."""
        index = self._read_index()
        if not len(index.order):
            return index, np.full(len(digests), -1)
        places = index.order[np.searchsorted(index.firsts, digests[:, 0]) % len(index.order)]
        return index, np.where((index.digests[places] == digests).all(1), places, -1)

    def _group(self, digests: np.ndarray) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Each sound part with the places of those that lie in it, and their rows, which count as used."""
        index, places = self._locate(digests)
        asked = np.argsort(places)
        ends = np.searchsorted(places[asked], index.starts)
        for number in np.flatnonzero(np.diff(ends)).tolist():
            part = index.parts[number]
            own = asked[ends[number] : ends[number + 1]]
            first, last = index.starts[number : number + 2]
            if part.is_sound():
                part.mark_used(places[own] - first, last - first)
                yield part, own, places[own] - first

    def find(self, digests: np.ndarray) -> Iterator[Found]:
        """For those of `split_digests`. Each part is mapped only when its turn comes."""
        return (Found(asked, rows, arrays) for part, asked, rows in self._group(digests) if (arrays := part.read()))

    def hold(self, digests: np.ndarray) -> np.ndarray:
        held = np.zeros(len(digests), bool)
        for _, asked, _ in self._group(digests):
            held[asked] = True
        return held

    def add(self, columns: Arrays, shared: Arrays) -> None:
        """The column `digest` has those of `split_digests`."""
        import pyarrow as pa

        fields, values = [], []
        for name, array in columns.items():
            kind = pa.binary(array[0].nbytes)
            fields.append(pa.field(name, kind, False, {"array": json.dumps([array.dtype.str, array.shape])}))
            values.append(pa.Array.from_buffers(kind, len(array), [None, pa.py_buffer(np.ascontiguousarray(array))]))
        schema = pa.schema(
            fields,
            {"shared": safetensors.numpy.save({name: np.ascontiguousarray(own) for name, own in shared.items()})},
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, schema) as writer:
            writer.write_batch(pa.record_batch(values, schema))
        content = memoryview(sink.getvalue())
        part = Part(self.folder / f"{zlib.crc32(content):08x}-{secrets.token_hex(4)}.arrow")
        write_bytes(part.file, content)
        part.is_sound()  # which writes its note
        self._index = self._index._replace(version=None)
