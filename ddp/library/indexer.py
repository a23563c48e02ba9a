"""Bringing the feature store up to date with some folders, which gives their library."""

import logging
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ddp.base.errors import DDPError, make_printable
from ddp.data.images import digest_image
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.listing import Listings, read_stamp, write_listing
from ddp.features.regions import quantise
from ddp.library.library import Library, extract_photos
from ddp.library.photos import Photos
from ddp.readers.stream import read_batches
from ddp.readers.walk import Walk, is_folder, require_places

log = logging.getLogger(__name__)

Places = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Library
SAVE_SECONDS = 30


class Indexer:
    """Finds each file's digest, and encodes those that the store lacks."""

    def __init__(
        self, places: Sequence[Path], extractor: Extractor, exclude: Iterable[str] = (), quietly: bool = False
    ) -> None:
        self.extractor = extractor
        self._is_quiet = quietly
        self.walk = walk = Walk(exclude)
        self.folders = {place: list(walk.images(place)) for place in places if is_folder(place)}
        if not quietly:
            walk.report()
        self.paths = list(dict.fromkeys(path for place in places for path in self.folders.get(place, [place])))
        self.stamps = {path: read_stamp(path) for path in self.paths}
        listings = Listings()
        self.digests = {path: digest for path, key in self.stamps.items() if (digest := listings.digest(path, key))}
        self.encoded: set[str | None] = set()
        self.problems: list[str] = []
        self.done = 0  # files that have joined the library
        self._copies: dict[str, list[Path]] = {}  # under each digest
        self._library = Library(extractor, stamps=self.stamps, problems=self.problems)
        self._in_memory: Photos | None = None
        for error in walk.unreadable:
            self._report(error)

    @property
    def library(self) -> Library:
        """As far as it is done, also while another thread goes on. It is the same object until more is."""
        in_memory = self._in_memory
        rows = len(self._copies if in_memory is None else in_memory)
        library = self._library
        if rows != len(library):
            copies = self._copies.copy()
            library = replace(library, files=list(copies.values())[:rows], digests=list(copies)[:rows])
            library = self._library = replace(library, encoded=len(self.encoded), in_memory=in_memory)
        return library

    def has_same_files(self, other: "Indexer") -> bool:
        return self.stamps == other.stamps and self.walk.list_skipped() == other.walk.list_skipped()

    def run(self) -> None:
        for _ in self._encode_waiting(self._list_waiting()):
            pass
        self._add([path for path in self.paths if path in self.digests])

    def run_into_memory(
        self, vocabulary: np.ndarray | None, earlier: Library | None = None
    ) -> Generator[int, None, None]:
        """A batch at a time, with the number of files so far. The first step takes over what `earlier` has."""
        vocabulary = earlier.photos.vocabulary if earlier else vocabulary
        tokens, width = self.extractor.encoder.shape
        count = len(self.paths)
        descriptors = torch.empty(count, 2 * width + 1)
        values = torch.empty(count, tokens - 1, width, dtype=torch.int8)
        scales = torch.empty(count, tokens - 1)
        totals = torch.empty(count, tokens)
        room = Photos(descriptors, values, scales, totals, vocabulary)
        known = self._take_over(earlier, room) if earlier else set()
        self._in_memory = room[: len(self._copies)]
        self.done = len(known)
        yield self.done
        for paths, batch in self._fetch_all(known):
            photos = extract_photos(self.extractor.features(batch))[torch.tensor(self._add(paths))]
            rows = slice(len(self._in_memory), len(self._copies))
            descriptors[rows] = photos.descriptors
            values[rows] = quantise(photos.regions)
            scales[rows] = 1 / values[rows].float().norm(dim=-1)
            if vocabulary is not None:
                totals[rows] = room[rows].sum_words(vocabulary)
            self._in_memory = room[: rows.stop]
            self.done += len(paths)
            yield self.done

    def _take_over(self, earlier: Library, room: Photos) -> set[Path]:
        """The photographs that are still there keep their order, features and logits. It gives their files."""
        row_of = {digest: row for row, digest in enumerate(earlier.digests)}
        rows = {path: row_of[digest] for path, digest in self.digests.items() if digest in row_of}
        self._add(sorted(rows, key=rows.__getitem__))
        kept = np.unique(np.array(list(rows.values()), int))
        for name in ("descriptors", "values", "scales", "totals"):
            torch.index_select(
                getattr(earlier.photos, name), 0, torch.tensor(kept), out=getattr(room, name)[: len(kept)]
            )
        self._library.logits.update({key: own[kept[kept < len(own)]] for key, own in earlier.logits.copy().items()})
        return set(rows)

    def _add(self, paths: list[Path]) -> list[bool]:
        """Whether each is the first file of its photograph."""
        for path in paths:
            self._copies.setdefault(self.digests[path], []).append(path)
        return [self._copies[self.digests[path]][0] is path for path in paths]

    def _fetch_all(self, known: set[Path]) -> Iterator[tuple[list[Path], list[list[Fetched]]]]:
        """Those that are indexed already come first."""
        waiting = [path for path in self._list_waiting() if path not in known]
        unready = known.union(waiting)
        ready = (path for path in self.paths if path not in unready)
        batch_size = self.extractor.runtime.batch_size
        for names, batch in read_batches(ready, self._fetch, batch_size, self._report, self._stored):
            yield list(map(Path, names)), batch
        for names in self._encode_waiting(waiting):
            paths = list(map(Path, names))
            yield paths, list(map(self._fetch, paths))

    def _list_waiting(self) -> list[Path]:
        return [path for path in self.paths if not (path in self.digests and self.extractor.holds(self.digests[path]))]

    def _encode_waiting(self, waiting: list[Path]) -> Iterator[list[str]]:
        """The names in each batch, once it is in the store."""
        if not waiting:
            return
        runtime = self.extractor.runtime
        log.info("Indexing %s of %s photographs.", f"{len(waiting):,}", f"{len(self.paths):,}")
        saved = time.monotonic()
        try:
            files = runtime.progress(waiting, "indexing", len(waiting), unit="photo", smoothing=0.05)
            for names, batch in read_batches(files, self._fetch, runtime.batch_size, self._report, ahead=True):
                self._encode(batch)
                yield names
                if time.monotonic() - saved > SAVE_SECONDS:
                    self._save()
                    saved = time.monotonic()
        finally:
            self._save()

    def _stored(self, path: Path) -> list[Fetched] | None:
        return self.extractor.fetcher.stored(self.digests[path])

    def _fetch(self, path: Path | Image.Image) -> list[Fetched]:
        assert isinstance(path, Path)
        digest = self.digests.pop(path, None) or digest_image(path)
        fetched = self.extractor.fetcher.fetch(path, digest)
        self.digests[path] = digest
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

    def _report(self, error: DDPError) -> None:
        self.problems.append(str(error))
        if not self._is_quiet:
            log.warning("Left out: %s", make_printable(str(error)))

    def _save(self) -> None:
        digests = self.digests.copy()  # threads are reading ahead
        for folder, paths in self.folders.items():
            done = [path for path in paths if path in digests]
            write_listing(folder, {key: digests[path] for path in done if (key := self.stamps[path])})


def open_library(places: Places, extractor: Extractor, exclude: Iterable[str] = ()) -> Library:
    """Indexes what is missing. A file that cannot be read is reported and left out."""
    if isinstance(places, Library):
        if places.extractor.caches[0].folder == extractor.caches[0].folder:
            return places
        places = [path for copies in places.files for path in copies]
    given = [Path(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]
    require_places(given)
    indexer = Indexer(given, extractor, exclude)
    indexer.run()
    if not indexer.library:
        raise DDPError(f"There is no photograph that can be read in {', '.join(map(str, given)) or 'the library'}.")
    for folder in (folder for folder, found in indexer.folders.items() if not found):
        log.warning("%s holds no photographs.", make_printable(str(folder)))
    return indexer.library
