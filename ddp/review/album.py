"""The folder's photographs in memory. They can be used while more are still being indexed."""

import threading
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from ddp.base.errors import BusyError, DDPError, printable
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.features.listing import stamp
from ddp.tagger.examples import Examples
from ddp.tagger.indexer import Indexer
from ddp.tagger.library import PackedLibrary, photos_of
from ddp.teaching.evidence import key_of
from ddp.teaching.packed import Packed
from ddp.teaching.photos import Photos


class Album:
    """A row for each different photograph. One thread fills it; rows are only added, so others need no lock."""

    def __init__(self, folder: Path, extractor: Extractor) -> None:
        self.folder = folder
        self.extractor = extractor
        self.files: list[list[Path]] = []  # each row's copies
        self.digests: list[str] = []
        self.row_of: dict[bytes, int] = {}
        self.done = 0  # files
        self.finished = False
        self._indexer: Indexer | None = None
        self._library = PackedLibrary(Images(extractor, []), packed=self._room_for(0, None))
        self._packed = self._library.packed

    def _room_for(self, count: int, vocabulary: np.ndarray | None) -> Packed:
        tokens, width = self.extractor.encoder.shape
        return Packed.empty(count, tokens - 1, width, vocabulary)

    @property
    def total(self) -> int | None:
        """Of files, once the folder has been listed."""
        return len(self._indexer.paths) if self._indexer else None

    @property
    def problems(self) -> list[str]:
        return self._indexer.problems if self._indexer else []

    @property
    def skipped(self) -> str:
        return self._indexer.skipped if self._indexer else ""

    @property
    def library(self) -> PackedLibrary:
        """As far as it is done. The same object until more is."""
        packed = self._packed
        library = self._library
        if len(packed) != len(library):
            paths = [copies[0] for copies in self.files[: len(packed)]]
            library = PackedLibrary(Images(self.extractor, paths, self.digests[: len(packed)]), packed=packed)
            self._library = library
        return library

    def fill(self, vocabulary: np.ndarray | None, stop: threading.Event) -> None:
        try:
            self._indexer = indexer = Indexer([self.folder], self.extractor)
            self._packed = self._room_for(len(indexer.paths), vocabulary)
            with closing(indexer.stream()) as batches:
                for paths, features in batches:
                    self._add(paths, [indexer.digests[path] for path in paths], photos_of(features))
                    if stop.is_set():
                        break
        finally:
            self.finished = True

    def _add(self, paths: list[Path], digests: list[str], photos: Photos) -> None:
        new: dict[bytes, int] = {}
        for index, digest in enumerate(digests):
            if key_of(digest) not in self.row_of:
                new.setdefault(key_of(digest), index)
        rows = range(len(self.files), len(self.files) + len(new))
        self.files += [[paths[index]] for index in new.values()]
        self.digests += [digests[index] for index in new.values()]
        if new:
            self._packed = self._packed.extended(photos[torch.tensor(list(new.values()))])
        self.row_of |= zip(new, rows, strict=True)
        for index in set(range(len(paths))).difference(new.values()):
            self.files[self.row_of[key_of(digests[index])]].append(paths[index])
        self.done += len(paths)

    def row(self, key: bytes) -> int:
        if key in self.row_of:
            return self.row_of[key]
        if self.finished:
            raise DDPError("That photograph is not in the folder.")
        raise BusyError("That photograph has not been read yet.")

    def name(self, row: int) -> str:
        return printable(str(self.files[row][0].relative_to(self.folder)))

    def unchanged_files(self, row: int) -> list[Path]:
        assert self._indexer
        return [path for path in self.files[row] if stamp(path) == self._indexer.stamps[path]]

    def file(self, row: int) -> Path:
        """One that still holds the photograph."""
        if files := self.unchanged_files(row):
            return files[0]
        raise DDPError(f"{self.name(row)} has changed or moved since the folder was read. Start `ddp review` again.")

    def examples(self, keys: Iterable[bytes]) -> Examples:
        rows = {key: self.row(key) for key in keys}
        values = self.library.photos(list(rows.values())).packed()
        return {key: (self.name(row), own) for (key, row), own in zip(rows.items(), values, strict=True)}
