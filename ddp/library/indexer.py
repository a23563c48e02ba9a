"""Bringing the feature store up to date with some folders, which gives their library."""

import logging
import os
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from ddp.base.errors import DDPError, make_printable
from ddp.data.images import digest_image
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.listing import Listing, read_listing, write_listing
from ddp.library import packing
from ddp.library.files import Files, FilesAhead, list_files
from ddp.library.library import Library
from ddp.readers.stream import read_batches
from ddp.readers.walk import require_places

log = logging.getLogger(__name__)

Places = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Library | FilesAhead
SAVE_SECONDS = 30


class Indexer:
    """Finds each file's digest, encodes those that the store lacks, and has the store pack them."""

    def __init__(
        self, files: Files, extractor: Extractor, find_words: packing.Words = lambda: None, quietly: bool = False
    ) -> None:
        self.files = files
        self.extractor = extractor
        self._find_words = find_words
        self._is_quiet = quietly
        if not quietly:
            files.walk.report()
        self.stamps = dict(zip(files.names, files.stamps, strict=True))  # of each different name
        self.digests = {name: digest for name, digest in zip(files.names, files.digests, strict=True) if digest}
        self.encoded: set[str | None] = set()
        self.problems: list[str] = []
        self.done = 0  # files that have joined the library
        self._unpacked: dict[str, None] = {}  # digests, in order
        self._copies: dict[str, list[str]] = {}  # under each digest
        self._library = Library(extractor, stamps=self.stamps, problems=self.problems)
        self._listed = set(self.digests)  # the names whose digests a listing has
        self._rows = 0
        for error in files.walk.unreadable:
            self.report(error)

    @property
    def library(self) -> Library:
        """As far as it is done, also while another thread goes on. It is the same object until more is."""
        rows = self._rows
        library = self._library
        if rows != len(library):
            copies = self._copies.copy()
            names, digests = list(copies.values())[:rows], list(copies)[:rows]
            library = self._library = replace(library, names=names, digests=digests, encoded=len(self.encoded))
        return library

    def has_same_files(self, other: "Indexer") -> bool:
        return self.stamps == other.stamps and self.files.walk.list_passed() == other.files.walk.list_passed()

    def run(self) -> None:
        for _ in self._encode_waiting(self._list_waiting()):
            pass
        self._pack()
        self._add([name for name in self.stamps if name in self.digests])

    def run_in_steps(self, earlier: Library) -> Generator[int, None, None]:
        """With the number of files so far. The first step takes all that are indexed, and what `earlier` knows."""
        waiting = self._list_waiting()
        self._pack()
        row_of = {digest: row for row, digest in enumerate(earlier.digests)}
        unready = set(waiting)
        ready = [name for name in self.digests if name not in unready]
        self._add(sorted(ready, key=lambda name: row_of.get(self.digests[name], len(row_of))))
        kept = np.array([row_of[digest] for digest in self._copies if digest in row_of], int)
        self._library.logits.update({key: own[kept[kept < len(own)]] for key, own in earlier.logits.copy().items()})
        yield self.done
        for names in self._encode_waiting(waiting):
            self._add(names)
            yield self.done
        self._pack()

    def _add(self, names: list[str]) -> None:
        for name in names:
            self._copies.setdefault(self.digests[name], []).append(name)
        self._rows = len(self._copies)
        self.done += len(names)

    def _list_waiting(self) -> list[str]:
        """The files whose features the store lacks. It notes those that have features in no part."""
        known = list(dict.fromkeys(self.digests.values()))
        unpacked = [own.caches[0].list_unpacked(known) for own in self.extractor.each]
        lacking = {digest for own in unpacked for digest in own if not self.extractor.holds(digest)}
        self._unpacked = dict.fromkeys(digest for digest in unpacked[0] if digest not in lacking)
        if not lacking and len(self.digests) == len(self.stamps):
            return []
        return [name for name in self.stamps if name not in self.digests or self.digests[name] in lacking]

    def _pack(self) -> None:
        """Only regions are scanned, and only those of the main backbone."""
        if self.extractor.encoder.regions:
            packing.pack_features(self.extractor.caches[0], list(self._unpacked), self._find_words)
        self._unpacked = {}

    def _encode_waiting(self, waiting: list[str]) -> Iterator[list[str]]:
        """The names in each batch, once it is in the store."""
        if not waiting:
            return
        log.info("Indexing %s of %s photographs.", f"{len(waiting):,}", f"{len(self.stamps):,}")
        saved = time.monotonic()
        try:
            for names in self.encode_files(waiting):
                self._unpacked |= dict.fromkeys(self.digests[name] for name in names)
                if len(self._unpacked) >= packing.MOST:
                    self._pack()
                yield names
                if time.monotonic() - saved > SAVE_SECONDS:
                    self._save()
                    saved = time.monotonic()
        finally:
            self._save()

    def encode_files(self, names: list[str]) -> Iterator[list[str]]:
        """The same, and it neither packs nor saves a listing."""
        runtime = self.extractor.runtime
        files = runtime.progress(names, "indexing", len(names), unit="photo", smoothing=0.05)
        for readable, batch in read_batches(files, self._fetch, runtime.batch_size, self.report, ahead=True):
            self._encode(batch)
            yield readable

    def _fetch(self, path: Path | Image.Image) -> list[Fetched]:
        assert isinstance(path, Path)
        digest = self.digests.pop(str(path), None) or digest_image(path)
        fetched = self.extractor.fetcher.fetch(path, digest)
        self.digests[str(path)] = digest
        return fetched

    def _encode(self, batch: list[list[Fetched]]) -> None:
        new = {image[0].digest: image for image in batch if not all(part.stored for part in image)}
        if new:
            self.extractor.features(list(new.values()))
            self.encoded |= new.keys()
        if refusal := max(cache.refusal for part in self.extractor.each for cache in part.caches):
            raise DDPError(
                f"The feature store {refusal}. What is indexed so far is kept. "
                "Make room, as with `ddp cache --prune`, or point DDP_CACHE elsewhere."
            )

    def report(self, error: DDPError) -> None:
        self.problems.append(str(error))
        if not self._is_quiet:
            log.warning("Left out: %s", make_printable(str(error)))

    def _save(self) -> None:
        digests = self.digests.copy()  # threads are reading ahead
        in_folders: set[str] = set()
        for folder, places in self.files.folders.items():
            done = [name for name in self.files.names[places.start : places.stop] if name in digests]
            write_listing(folder, {key: digests[name] for name in done if (key := self.stamps[name])})
            in_folders.update(done)
        named: dict[Path, Listing] = {}  # which join the listings of their own folders
        for name in digests.keys() - in_folders - self._listed:
            if key := self.stamps[name]:
                named.setdefault(Path(name).parent, {})[key] = digests[name]
        for folder, listing in named.items():
            write_listing(folder, read_listing(folder) | listing)
        self._listed.update(digests)


def find_files(places: Places, exclude: Iterable[str] = ()) -> Files:
    if isinstance(places, Library):
        places = [name for names in places.names for name in names]
    if isinstance(places, FilesAhead):
        files = places.files
    else:
        files = list_files(list(map(Path, [places] if isinstance(places, str | os.PathLike) else places)), exclude)
    require_places(files.places)
    return files


def complete_library(indexer: Indexer) -> Library:
    """Indexes what is missing. A file that cannot be read is reported and left out."""
    indexer.run()
    if not indexer.library:
        places = ", ".join(map(str, indexer.files.places))
        raise DDPError(f"There is no photograph that can be read in {places or 'the library'}.")
    for folder in (folder for folder, found in indexer.files.folders.items() if not found):
        log.warning("%s holds no photographs.", make_printable(str(folder)))
    return indexer.library


def open_library(
    places: Places, extractor: Extractor, exclude: Iterable[str] = (), find_words: packing.Words = lambda: None
) -> Library:
    if isinstance(places, Library) and places.extractor.caches[0].folder == extractor.caches[0].folder:
        return places
    return complete_library(Indexer(find_files(places, exclude), extractor, find_words))
