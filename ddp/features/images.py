"""A list of image files, as batches of features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from ddp.compute.batches import Batch, read_ahead, sweep
from ddp.compute.compiled import Compiled
from ddp.compute.graphs import Graphed
from ddp.compute.runtime import Runtime
from ddp.data.images import squash
from ddp.features.encoder import Encoder, Features
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetcher, Stacked, stacked
from ddp.features.pixels import Pixels, Transform


def _fetch(fetcher: Fetcher, paths: Sequence[Path], digests: Sequence[str], batch: Batch) -> list[Stacked]:
    return stacked([fetcher.fetch(paths[row], digests[row]) for row in batch.rows], len(fetcher.sizes))


@dataclass(frozen=True)
class Images:
    extractor: Extractor
    paths: Sequence[Path]
    digests: Sequence[str] = ()  # of the files, if the extractor has a store
    augment: Transform = squash  # for a batch with seeds, which never meets the store
    compile: bool = False
    graph: bool = False

    @property
    def encoder(self) -> Encoder:
        return self.extractor.encoder

    def each(self) -> list[Self]:
        """The same files on each backbone by itself, the main one first."""
        return [replace(self, extractor=replace(part, partner=None)) for part in self.extractor.each]

    def tuned(self, compile: bool, graph: bool = False) -> Self:
        """For a long run that encodes every batch anew."""
        return replace(self, compile=compile, graph=graph)

    def load(self, batches: Iterable[Batch], runtime: Runtime) -> Iterator[tuple[Tensor, Features]]:
        if self.extractor.shelves:
            fetch = partial(_fetch, self.extractor.fetcher, self.paths, self.digests)
            for rows, batch in read_ahead(fetch, batches, runtime):
                yield rows, self.extractor.features_of_stacked(batch)
            return
        encode: Callable[[Tensor], Tensor] = Compiled(self.encoder.encode, self.compile)
        if self.graph:
            encode = Graphed(encode)
        for rows, pixels in Pixels(self.paths, self.encoder.tower.size, self.augment).load(batches, runtime):
            with torch.no_grad():
                # A last batch may have fewer images than there are processes.
                values = encode(pixels) if len(pixels) else pixels.new_empty(0, *self.encoder.shape)
            yield rows, Features(self.encoder, self.encoder.decode(values))

    def unstored(self) -> list[int]:
        """A row for each content that the store lacks."""
        first_rows = {digest: row for row, digest in reversed(list(enumerate(self.digests)))}
        return sorted(row for digest, row in first_rows.items() if not self.extractor.holds(digest))

    def encode(self, rows: Sequence[int], runtime: Runtime) -> None:
        """Put this process's share of `rows` into the store, until that takes no more."""
        for _ in sweep(self, rows, runtime, "encoding"):
            if any(all(shelf.refusal for shelf in part.shelves) for part in self.extractor.each):
                break
