"""A photo library: its photographs, each encoded once into the feature store as a few regions."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError, printable
from ddp.compute.batches import sweep
from ddp.compute.runtime import Runtime
from ddp.data.images import file_digest
from ddp.features.encoder import Encoder
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.images import Images
from ddp.features.listing import read_listing, stamp, write_listing
from ddp.features.regions import usual_regions
from ddp.features.setup import stored_extractor
from ddp.readers.stream import read_batches
from ddp.readers.walk import Walk, is_folder, require_places
from ddp.tagger.shelves import RESERVE
from ddp.teaching.evidence import key_of
from ddp.teaching.photos import Photos

log = logging.getLogger(__name__)

Places = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
SAMPLE = 5000  # photographs of a library that take part in a fit
SAVE_SECONDS = 30


def index_extractor(backbone: Backbone, regions: int | None, runtime: Runtime) -> Extractor:
    """An index is asked for, so only the disk limits it."""
    tower = backbone.image
    encoder = Encoder(tower, len(tower.blocks), storable=True, regions=regions or usual_regions(tower))
    return stored_extractor(backbone, encoder, runtime, RESERVE)


@dataclass(frozen=True)
class Library:
    images: Images
    encoded: int = 0  # photographs that were new to the store
    problems: list[str] = field(default_factory=list)  # one for each file that cannot be read

    def __len__(self) -> int:
        return len(self.images.paths)

    @cached_property
    def keys(self) -> list[bytes]:
        return [key_of(digest) for digest in self.images.digests]

    def batches(self, rows: Sequence[int] | None = None) -> Iterator[Photos]:
        """On the main backbone, and on the CPU."""
        images = self.images.each()[0]
        chosen = range(len(self)) if rows is None else rows
        for _, features in sweep(images, chosen, images.extractor.runtime, "reading"):
            with torch.no_grad():
                tokens = features.region_tokens
            yield Photos.of(tokens._replace(every=tokens.every.cpu()))

    def photos(self, rows: Sequence[int]) -> Photos:
        return Photos.joined(list(self.batches(rows)))

    def scores(self, scorer: Callable[[Photos], Tensor]) -> np.ndarray:
        return torch.cat([scorer(photos) for photos in self.batches()]).numpy()

    @cached_property
    def sample(self) -> tuple[list[bytes], Photos]:
        """Chosen by content, so that it has no copies and changes little as the library grows."""
        row_of = {key: row for row, key in enumerate(self.keys)}
        keys = sorted(row_of)[:SAMPLE]
        return keys, self.photos([row_of[key] for key in keys])


class Indexer:
    """Finds each file's digest, and encodes those that the store lacks."""

    def __init__(self, places: Sequence[Path], extractor: Extractor) -> None:
        self.extractor = extractor
        walk = Walk()
        self.folders = {place: list(walk.images(place)) for place in places if is_folder(place)}
        walk.report()
        self.paths = list(dict.fromkeys(path for place in places for path in self.folders.get(place, [place])))
        self.stamps = {path: stamp(path) for path in self.paths}
        self.digests: dict[Path, str] = {}
        for folder, paths in self.folders.items():
            known = read_listing(folder)
            self.digests |= {path: known[key] for path in paths if (key := self.stamps[path]) in known}
        self.encoded: set[str | None] = set()
        self.problems: list[str] = []

    def run(self) -> None:
        waiting = [path for path in self.paths if not (path in self.digests and self._holds(path))]
        if not waiting:
            return
        runtime = self.extractor.runtime
        log.info("Indexing %s of %s photographs.", f"{len(waiting):,}", f"{len(self.paths):,}")
        saved = time.monotonic()
        try:
            files = runtime.progress(waiting, "indexing", len(waiting), unit="photo", smoothing=0.05)
            for _, batch in read_batches(files, self._fetch, runtime.batch_size, self._report):
                self._encode(batch)
                if time.monotonic() - saved > SAVE_SECONDS:
                    self._save()
                    saved = time.monotonic()
        finally:
            self._save()

    def _holds(self, path: Path) -> bool:
        return self.extractor.holds(self.digests[path])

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
        for folder, paths in self.folders.items():
            done = [path for path in paths if path in self.digests]
            write_listing(folder, {key: self.digests[path] for path in done if (key := self.stamps[path])})


def open_library(places: Places | Library, extractor: Extractor) -> Library:
    """Indexes what is missing. A file that cannot be read is reported and left out."""
    if isinstance(places, Library):
        if places.images.extractor.shelves[0].folder == extractor.shelves[0].folder:
            return places
        places = places.images.paths
    given = [Path(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]
    require_places(given)
    indexer = Indexer(given, extractor)
    indexer.run()
    paths = [path for path in indexer.paths if path in indexer.digests]
    if not paths:
        raise DDPError(f"There is no photograph that can be read in {', '.join(map(str, given)) or 'the library'}.")
    images = Images(extractor, paths, [indexer.digests[path] for path in paths])
    for folder in (folder for folder, found in indexer.folders.items() if not found):
        log.warning("%s holds no photographs.", printable(str(folder)))
    return Library(images, len(indexer.encoded), indexer.problems)
