"""A list of image files, as batches of pixels or of features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ddp.compute.acceleration import Compiled, Graphed
from ddp.compute.batches import Batch, read_ahead, sweep
from ddp.compute.runtime import Runtime
from ddp.data.images import read_image, squash
from ddp.features.encoder import Encoder, Features
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetcher, Stacked, stack

Transform = Callable[[Image.Image, int], Image.Image]
"""From an image and a side to a square of that side. Its randomness comes from torch's default generator."""


@dataclass(frozen=True)
class Pixels:
    """Images as uint8 [B, size, size, 3]."""

    paths: Sequence[Path]
    size: int
    augment: Transform = squash
    plain: Transform = squash

    def _one(self, row: int, seed: int | None) -> Image.Image:
        if seed is None:
            return read_image(self.paths[row], lambda image: self.plain(image, self.size))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return read_image(self.paths[row], lambda image: self.augment(image, self.size))

    def read(self, batch: Batch) -> Tensor:
        pixels = np.empty((len(batch.rows), self.size, self.size, 3), np.uint8)
        for index, row in enumerate(batch.rows):
            pixels[index] = np.asarray(self._one(row, None if batch.seeds is None else batch.seeds[index]))
        return torch.from_numpy(pixels)

    def load(self, batches: Iterable[Batch], runtime: Runtime) -> Iterator[tuple[Tensor, Tensor]]:
        for rows, pixels in read_ahead(self.read, batches, runtime):
            yield rows, runtime.to_device(pixels)


def _fetch(fetcher: Fetcher, paths: Sequence[Path], digests: Sequence[str], batch: Batch) -> list[Stacked]:
    return stack([fetcher.fetch(paths[row], digests[row]) for row in batch.rows], len(fetcher.sizes))


@dataclass(frozen=True)
class Images:
    extractor: Extractor
    paths: Sequence[Path]
    digests: Sequence[str] = ()  # of the files, if the extractor has a store
    augment: Transform = squash  # for a batch with seeds, which never meets the store
    plain: Transform = squash  # for any other batch, where there is no store
    compile: bool = False  # this and `graph` are for a long run that encodes every batch anew
    graph: bool = False

    @property
    def encoder(self) -> Encoder:
        return self.extractor.encoder

    def each(self) -> list[Self]:
        """The same files on each backbone by itself, the main one first."""
        return [replace(self, extractor=replace(part, partner=None)) for part in self.extractor.each]

    def load(self, batches: Iterable[Batch], runtime: Runtime) -> Iterator[tuple[Tensor, Features]]:
        if self.extractor.caches:
            fetch = partial(_fetch, self.extractor.fetcher, self.paths, self.digests)
            for rows, batch in read_ahead(fetch, batches, runtime):
                yield rows, self.extractor.extract_stacked(batch)
            return
        encode: Callable[[Tensor], Tensor] = Compiled(self.encoder.encode, self.compile)
        if self.graph:
            encode = Graphed(encode)
        for rows, pixels in Pixels(self.paths, self.encoder.tower.size, self.augment, self.plain).load(
            batches, runtime
        ):
            with torch.no_grad():
                # A last batch may have fewer images than there are processes.
                values = encode(pixels) if len(pixels) else pixels.new_empty(0, *self.encoder.shape)
            yield rows, Features(self.encoder, self.encoder.decode(values), pixels=pixels)

    def list_unstored(self) -> list[int]:
        """A row for each content that the store lacks."""
        first_rows = {digest: row for row, digest in reversed(list(enumerate(self.digests)))}
        return sorted(row for digest, row in first_rows.items() if not self.extractor.holds(digest))

    def encode(self, rows: Sequence[int], runtime: Runtime) -> None:
        """Put this process's share of `rows` into the store, until that takes no more."""
        for _ in sweep(self, rows, runtime, "encoding"):
            if any(all(cache.refusal for cache in part.caches) for part in self.extractor.each):
                break
