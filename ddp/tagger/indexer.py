"""Bringing the feature store up to date with some folders of photographs."""

import logging
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from ddp.base.errors import DDPError, printable
from ddp.data.images import file_digest
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.listing import Listings, stamp, write_listing
from ddp.readers.stream import read_batches
from ddp.readers.walk import Walk, is_folder

log = logging.getLogger(__name__)

SAVE_SECONDS = 30


class Indexer:
    """Finds each file's digest, and encodes those that the store lacks."""

    def __init__(self, places: Sequence[Path], extractor: Extractor, exclude: Iterable[str] = ()) -> None:
        self.extractor = extractor
        walk = Walk(exclude)
        self.folders = {place: list(walk.images(place)) for place in places if is_folder(place)}
        walk.report()
        self.skipped = walk.skipped_note()
        self.paths = list(dict.fromkeys(path for place in places for path in self.folders.get(place, [place])))
        self.stamps = {path: stamp(path) for path in self.paths}
        listings = Listings()
        self.digests = {path: digest for path, key in self.stamps.items() if (digest := listings.digest(path, key))}
        self.encoded: set[str | None] = set()
        self.problems: list[str] = []
        for error in walk.unreadable:
            self._report(error)

    def run(self) -> None:
        for _ in self._encoded(self._waiting()):
            pass

    def stream(self) -> Generator[tuple[list[Path], Features], None, None]:
        """Every photograph that can be read, with its features. Those that are indexed already come first."""
        waiting = self._waiting()
        unready = set(waiting)
        ready = (path for path in self.paths if path not in unready)
        batch_size = self.extractor.runtime.batch_size
        for names, batch in read_batches(ready, self._fetch, batch_size, self._report, self._stored):
            yield list(map(Path, names)), self.extractor.features(batch)
        for names in self._encoded(waiting):
            paths = list(map(Path, names))
            yield paths, self.extractor.features(list(map(self._fetch, paths)))

    def _waiting(self) -> list[Path]:
        return [path for path in self.paths if not self._holds(path)]

    def _encoded(self, waiting: list[Path]) -> Iterator[list[str]]:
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

    def _holds(self, path: Path) -> bool:
        digest = self.digests.get(path)
        return digest is not None and self.extractor.holds(digest)

    def _stored(self, path: Path) -> list[Fetched] | None:
        return self.extractor.fetcher.stored(self.digests[path])

    def _fetch(self, path: Path | Image.Image) -> list[Fetched]:
        assert isinstance(path, Path)
        digest = self.digests.pop(path, None) or file_digest(path)
        fetched = self.extractor.fetcher.fetch(path, digest)
        self.digests[path] = digest
        return fetched

    def _encode(self, batch: list[list[Fetched]]) -> None:
        new = {image[0].digest: image for image in batch if not all(part.stored for part in image)}
        if new:
            self.extractor.features(list(new.values()))
            self.encoded |= new.keys()
        if refusal := max(shelf.refusal for part in self.extractor.each for shelf in part.shelves):
            raise DDPError(
                f"The feature store {refusal}. What is indexed so far is kept. "
                "Make room, as with `ddp cache --prune`, or point DDP_CACHE elsewhere."
            )

    def _report(self, error: DDPError) -> None:
        self.problems.append(str(error))
        log.warning("Left out: %s", printable(str(error)))

    def _save(self) -> None:
        digests = self.digests.copy()  # threads are reading ahead
        for folder, paths in self.folders.items():
            done = [path for path in paths if path in digests]
            write_listing(folder, {key: digests[path] for path in done if (key := self.stamps[path])})
