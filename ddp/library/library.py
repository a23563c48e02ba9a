"""A photo library: a row for each different photograph, with the files that hold it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ddp.compute.batches import sweep
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.features.listing import read_stamp
from ddp.library.photos import Photos
from ddp.library.pictures import Recogniser, make_key
from ddp.readers.stream import LONG_BATCH

SAMPLE = 5000  # photographs of a library that take part in a fit
BATCH_IN_MEMORY = 1024


@torch.no_grad()
def extract_photos(features: Features) -> Photos:
    """On the CPU."""
    tokens = features.region_tokens
    return Photos.from_tokens(tokens._replace(every=tokens.every.cpu()))


@dataclass(frozen=True, eq=False)
class Library:
    """Its features are read from the feature store, unless they are `in_memory`."""

    extractor: Extractor
    files: Sequence[list[Path]] = ()  # each row's copies
    digests: Sequence[str] = ()
    stamps: Mapping[Path, bytes | None] = field(default_factory=dict)  # of the files, when they were read
    encoded: int = 0  # photographs that were new to the store
    problems: Sequence[str] = ()  # one for each file that cannot be read
    in_memory: Photos | None = None
    logits: dict[bytes, np.ndarray] = field(default_factory=dict)  # of its first rows, which `Tagger.score` keeps here

    def __len__(self) -> int:
        return len(self.digests)

    @cached_property
    def paths(self) -> list[Path]:
        """Each row's first file."""
        return [copies[0] for copies in self.files]

    @cached_property
    def keys(self) -> list[bytes]:
        return list(map(make_key, self.digests))

    @cached_property
    def row_of(self) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(self.keys)}

    def select(self, rows: Sequence[int]) -> Self:
        files = [self.files[row] for row in rows]
        in_memory = self.in_memory and self.in_memory[torch.tensor(rows, dtype=torch.long)]
        return replace(self, files=files, digests=[self.digests[row] for row in rows], in_memory=in_memory, logits={})

    def find_unchanged_files(self, row: int) -> list[Path]:
        return [path for path in self.files[row] if read_stamp(path) == self.stamps.get(path)]

    def read_batches(self, start: int = 0) -> Iterator[Photos]:
        """From this row on, on the main backbone."""
        if self.in_memory is not None:
            yield from (self.in_memory[row : row + BATCH_IN_MEMORY] for row in range(start, len(self), BATCH_IN_MEMORY))
            return
        images = Images(self.extractor, self.paths, self.digests).each()[0]
        batch_size = LONG_BATCH if images.encoder.regions else None
        for _, features in sweep(images, range(start, len(self)), self.extractor.runtime, "reading", batch_size):
            yield extract_photos(features)

    @cached_property
    def photos(self) -> Photos:
        return self.in_memory or Photos.join(list(self.read_batches()))

    def score(self, scorer: Callable[[Photos], Tensor], start: int = 0) -> np.ndarray:
        return torch.cat(list(map(scorer, self.read_batches(start)))).numpy()

    @cached_property
    def sample(self) -> "Library":
        """Chosen by content, so that it changes little as the library grows."""
        return self.select([self.row_of[key] for key in sorted(self.row_of)[:SAMPLE]])

    def recognise(self, recogniser: Recogniser) -> list[bytes]:
        """The key by which a model knows each photograph."""
        return recogniser.find_keys(self.keys, self.photos.summaries.numpy(), self.paths) if self else []
