"""A photo library: a row for each different photograph, with the files that hold it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.features.extractor import Extractor
from ddp.features.listing import read_stamp
from ddp.features.parts import Found, split_digests
from ddp.features.regions import quantise
from ddp.library.packing import read_photos
from ddp.library.photos import Photos, digest_words
from ddp.library.pictures import SKETCH, Recogniser, make_key, sketch_summaries
from ddp.readers.stream import LONG_BATCH

SAMPLE = 5000  # photographs of a library that take part in a fit
PACKED_BATCH = 1024


@dataclass(frozen=True, eq=False)
class Library:
    """Its features stay in the feature store, and are read when they are needed."""

    extractor: Extractor
    names: Sequence[list[str]] = ()  # of each row's files
    digests: Sequence[str] = ()
    stamps: Mapping[str, bytes | None] = field(default_factory=dict)  # of the files, when they were read
    encoded: int = 0  # photographs that were new to the store
    problems: Sequence[str] = ()  # one for each file that cannot be read
    logits: dict[bytes, np.ndarray] = field(default_factory=dict)  # of its first rows, which `Tagger.score` keeps here

    def __len__(self) -> int:
        return len(self.digests)

    @cached_property
    def files(self) -> list[list[Path]]:
        """Each row's copies."""
        return [list(map(Path, names)) for names in self.names]

    @cached_property
    def first_names(self) -> list[str]:
        return [names[0] for names in self.names]

    @cached_property
    def paths(self) -> list[Path]:
        """Each row's first file."""
        return list(map(Path, self.first_names))

    @cached_property
    def keys(self) -> list[bytes]:
        return list(map(make_key, self.digests))

    @cached_property
    def row_of(self) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(self.keys)}

    def select(self, rows: Sequence[int]) -> Self:
        names = [self.names[row] for row in rows]
        return replace(self, names=names, digests=[self.digests[row] for row in rows], logits={})

    def find_unchanged_files(self, row: int) -> list[Path]:
        return [Path(name) for name in self.names[row] if read_stamp(name) == self.stamps.get(name)]

    @cached_property
    def _split_digests(self) -> np.ndarray:
        return split_digests(self.digests)

    def _find_packed(self, start: int = 0) -> Iterator[Found]:
        for cache in self.extractor.caches[:1]:
            yield from (own._replace(asked=start + own.asked) for own in cache.parts.find(self._split_digests[start:]))

    @torch.no_grad()
    def _read_unpacked(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Photos]]:
        """What the store has lost is encoded again."""
        extractor = replace(self.extractor, partner=None)
        size = LONG_BATCH if extractor.encoder.regions else extractor.runtime.batch_size
        for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
            fetched = [extractor.fetcher.fetch(Path(self.names[row][0]), self.digests[row]) for row in batch]
            tokens = extractor.features(fetched).region_tokens
            tokens = tokens._replace(every=tokens.every.cpu())
            yield (
                batch,
                Photos.from_values(quantise(tokens.every)) if extractor.encoder.regions else Photos.from_tokens(tokens),
            )

    def read_batches(self, start: int = 0) -> Iterator[tuple[np.ndarray, Photos]]:
        """The rows from this one on with their features on the main backbone, in the store's order."""
        is_left = np.arange(len(self)) >= start
        for asked, rows, arrays in self._find_packed(start):
            is_left[asked] = False
            for batch in (slice(first, first + PACKED_BATCH) for first in range(0, len(rows), PACKED_BATCH)):
                yield asked[batch], read_photos(arrays, rows[batch])
        yield from self._read_unpacked(np.flatnonzero(is_left))

    @cached_property
    def photos(self) -> Photos:
        """In memory."""
        rows, batches = zip(*((rows, Photos.join([photos])) for rows, photos in self.read_batches()), strict=True)
        return Photos.join([Photos.join(batches)[torch.tensor(np.concatenate(rows).argsort())]])

    @cached_property
    def _totals(self) -> dict[bytes, Tensor]:
        return {}

    def add_totals(self, rows: np.ndarray, photos: Photos, general: np.ndarray | None) -> Photos:
        """Where the store lacks them for these general words, they are computed once."""
        if general is None or photos.words == (digest := digest_words(general)):
            return photos
        if digest not in self._totals:
            self._totals[digest] = torch.full((len(self), 1 + photos.values.shape[1]), torch.nan)
        totals = self._totals[digest]
        if totals[rows].isnan().any():
            totals[rows] = photos.sum_words(general)
        return replace(photos, totals=totals[rows], words=digest)

    def score(
        self, scorer: Callable[[Photos], Tensor], start: int = 0, general: np.ndarray | None = None
    ) -> np.ndarray:
        """From this row on. `general` has the words against which the scorer takes shares, if it does."""
        batches = ((rows, scorer(self.add_totals(rows, own, general))) for rows, own in self.read_batches(start))
        rows, scores = zip(*batches, strict=True)
        return torch.cat(scores).numpy()[np.concatenate(rows).argsort()]

    def shortlist(self, estimate: Callable[[Arrays, np.ndarray], Tensor], count: int) -> np.ndarray:
        """The rows with the best estimates from a part's columns, and all that lie in no part."""
        estimates = np.full(len(self), np.inf, np.float32)
        for asked, rows, arrays in self._find_packed() if count < len(self) else ():
            estimates[asked] = estimate(arrays, rows).numpy()
        left_out = np.isfinite(estimates).sum() - count
        return np.arange(len(self)) if left_out <= 0 else np.argpartition(estimates, left_out)[left_out:]

    @cached_property
    def sample(self) -> "Library":
        """Chosen by content, so that it changes little as the library grows."""
        return self.select([self.row_of[key] for key in sorted(self.row_of)[:SAMPLE]])

    @cached_property
    def _sketches(self) -> np.ndarray:
        sketches = np.zeros((len(self), min(SKETCH, self.extractor.encoder.tower.output_width)), np.int8)
        is_left = np.ones(len(self), bool)
        for asked, rows, arrays in self._find_packed():
            sketches[asked] = arrays["summary"][rows, :SKETCH]
            is_left[asked] = False
        for rows, photos in self._read_unpacked(np.flatnonzero(is_left)):
            sketches[rows] = sketch_summaries(photos.summaries.numpy())
        return sketches

    def recognise(self, recogniser: Recogniser) -> list[bytes]:
        """The key by which a model knows each photograph."""
        return recogniser.find_keys(self.keys, self._sketches, self.first_names) if recogniser.pictures else self.keys
