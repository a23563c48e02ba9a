"""The folder's photographs in memory. They can be used while more are still being indexed."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from ddp.base.errors import BusyError, DDPError, printable
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.features.listing import stamp
from ddp.review.device import Device
from ddp.tagger.examples import Example, Examples
from ddp.tagger.indexer import Indexer
from ddp.tagger.library import PackedLibrary, photos_of
from ddp.teaching.evidence import Memory, key_of
from ddp.teaching.packed import Packed
from ddp.teaching.photos import Photos
from ddp.teaching.pictures import NO_DIGEST, Recogniser, digest_pixels


class Album:
    """A row for each different photograph. One thread fills it; rows are only added, so others need no lock."""

    def __init__(self, folder: Path, extractor: Extractor, exclude: Sequence[str] = ()) -> None:
        self.folder = folder
        self.exclude = exclude
        self.extractor = extractor
        self.files: list[list[Path]] = []  # each row's copies
        self.digests: list[str] = []
        self.row_of: dict[bytes, int] = {}
        self.done = 0  # files
        self.finished = False
        self._indexer: Indexer | None = None
        self._library = PackedLibrary(Images(extractor, []), packed=self._room_for(0, None))
        self._packed = self._library.packed
        self._recognised: tuple[set[bytes], int, dict[bytes, list[int]]] = set(), 0, {}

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

    def fill(self, vocabulary: np.ndarray | None, stop: threading.Event, device: Device) -> None:
        try:
            self._indexer = indexer = Indexer([self.folder], self.extractor, self.exclude)
            self._packed = self._room_for(len(indexer.paths), vocabulary)
            with closing(indexer.stream()) as batches:
                while not stop.is_set():
                    with device.turn():
                        if not (batch := next(batches, None)):
                            break
                        paths, features = batch
                        self._add(paths, [indexer.digests[path] for path in paths], photos_of(features))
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
        examples = {}
        for (key, row), own in zip(rows.items(), values, strict=True):
            files = self.unchanged_files(row)
            examples[key] = Example(self.name(row), own, digest_pixels(files[0]) if files else NO_DIGEST)
        return examples

    def find_rows(self, memory: Memory) -> dict[bytes, list[int]]:
        """The rows that show each photograph that a model has an answer for, whatever their files' metadata."""
        library = self.library
        searched, count, others = self._recognised
        if count != len(library):
            searched, others = set(), {}
        if new := {key: picture for key, picture in memory.pictures.items() if key not in searched}:
            summaries = library.packed.all_descriptors[: len(library), : self.extractor.encoder.shape[1]]
            keys = Recogniser(new).find_keys(library.keys, summaries.numpy(), library.images.paths)
            others = others | {key: [] for key in new}
            for row, (key, own) in enumerate(zip(keys, library.keys, strict=True)):
                if key != own and own not in memory.pictures:
                    others[key].append(row)
            self._recognised = searched.union(new), len(library), others
        answered = {key for evidence in memory.classes.values() for key in evidence.answers}
        return {key: [*([self.row_of[key]] if key in self.row_of else []), *others.get(key, ())] for key in answered}
