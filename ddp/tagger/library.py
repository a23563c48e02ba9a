"""A photo library: its photographs, each encoded once into the feature store as a few regions."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp.base.errors import DDPError, printable
from ddp.compute.batches import sweep
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.readers.stream import LONG_BATCH
from ddp.readers.walk import require_places
from ddp.tagger.indexer import Indexer
from ddp.teaching.evidence import Memory, key_of
from ddp.teaching.packed import Packed, Scorable
from ddp.teaching.photos import Photos

log = logging.getLogger(__name__)

Places = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
SAMPLE = 5000  # photographs of a library that take part in a fit
PACKED_BATCH = 1024


@torch.no_grad()
def photos_of(features: Features) -> Photos:
    """On the CPU."""
    tokens = features.region_tokens
    return Photos.of(tokens._replace(every=tokens.every.cpu()))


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
        """On the main backbone."""
        images = self.images.each()[0]
        chosen = range(len(self)) if rows is None else rows
        batch_size = LONG_BATCH if images.encoder.regions else None
        for _, features in sweep(images, chosen, images.extractor.runtime, "reading", batch_size):
            yield photos_of(features)

    def photos(self, rows: Sequence[int]) -> Photos:
        return Photos.joined(list(self.batches(rows)))

    def scores(self, scorer: Callable[[Scorable], Tensor]) -> np.ndarray:
        return torch.cat([scorer(photos) for photos in self.batches()]).numpy()

    def _held(self, rows: Sequence[int]) -> Scorable:
        return self.photos(rows)

    @cached_property
    def sampled_rows(self) -> list[int]:
        """Chosen by content, so that they have no copies and change little as the library grows."""
        row_of = {key: row for row, key in enumerate(self.keys)}
        return [row_of[key] for key in sorted(row_of)[:SAMPLE]]

    @cached_property
    def sample(self) -> tuple[list[bytes], Scorable]:
        return [self.keys[row] for row in self.sampled_rows], self._held(self.sampled_rows)

    def recognise(self, memory: Memory, rows: Sequence[int], photos: Scorable) -> list[bytes]:
        """The keys by which a model knows these rows, whose features are `photos`."""
        paths = [self.images.paths[row] for row in rows]
        return memory.recogniser.find_keys([self.keys[row] for row in rows], photos.summaries.numpy(), paths)


@dataclass(frozen=True, kw_only=True)
class PackedLibrary(Library):
    """All of it in memory, for a program that scores it again and again."""

    packed: Packed

    def _held(self, rows: Sequence[int]) -> Packed:
        return self.packed.part(torch.tensor(rows, dtype=torch.long))

    def photos(self, rows: Sequence[int]) -> Photos:
        return self.packed[torch.tensor(rows, dtype=torch.long)]

    def scores(self, scorer: Callable[[Scorable], Tensor], start: int = 0) -> np.ndarray:
        parts = torch.arange(start, len(self)).split(PACKED_BATCH)
        return torch.cat([scorer(self.packed.part(rows)) for rows in parts]).numpy()


def open_library(places: Places | Library, extractor: Extractor, exclude: Iterable[str] = ()) -> Library:
    """Indexes what is missing. A file that cannot be read is reported and left out."""
    if isinstance(places, Library):
        if places.images.extractor.shelves[0].folder == extractor.shelves[0].folder:
            return places
        places = places.images.paths
    given = [Path(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]
    require_places(given)
    indexer = Indexer(given, extractor, exclude)
    indexer.run()
    paths = [path for path in indexer.paths if path in indexer.digests]
    if not paths:
        raise DDPError(f"There is no photograph that can be read in {', '.join(map(str, given)) or 'the library'}.")
    images = Images(extractor, paths, [indexer.digests[path] for path in paths])
    for folder in (folder for folder, found in indexer.folders.items() if not found):
        log.warning("%s holds no photographs.", printable(str(folder)))
    return Library(images, len(indexer.encoded), indexer.problems)
