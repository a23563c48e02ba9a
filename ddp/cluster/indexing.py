"""Indexing on a cluster. Its workers encode into the feature store, and the command keeps the listing and packs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from ddp.base.errors import DDPError
from ddp.cluster.pieces import choose_length, map_pieces
from ddp.features.extractor import Extractor
from ddp.library.files import Files
from ddp.library.indexer import Indexer
from ddp.tagger.tagger import Tagger


class Encoded(NamedTuple):
    digests: dict[str, str]  # of the files that can be read
    new: set[str | None]
    problems: list[str]


def _encode_piece(extractor: Extractor, piece: Files) -> Encoded:
    indexer = Indexer(piece, extractor, quietly=True)
    for _ in indexer.encode_files(piece.names):
        pass
    return Encoded(indexer.digests, indexer.encoded, indexer.problems)


def _prepare_worker(backbone: str, settings: Mapping[str, Any], dtype: torch.dtype) -> Callable[[Files], Encoded]:
    """It takes the command's precision, which is part of the encoding, whatever device it has."""
    tagger = Tagger.create(backbone, "fast", settings)
    tagger.runtime = replace(tagger.runtime, dtype=dtype)
    return partial(_encode_piece, tagger.index_extractor)


class ClusterIndexer(Indexer):
    def __init__(self, files: Files, backbone: str, settings: Mapping[str, Any]) -> None:
        tagger = Tagger.create(backbone, "fast", settings)
        super().__init__(files, tagger.index_extractor, tagger.teacher.find_words)
        self._prepare = partial(_prepare_worker, backbone, settings, tagger.runtime.dtype)
        self._device = tagger.config.runtime.device

    def encode_files(self, names: list[str]) -> Iterator[list[str]]:
        runtime = self.extractor.runtime
        waiting = Files(names=names, stamps=[None] * len(names), digests=list(map(self.digests.get, names)))
        pieces = waiting.split(choose_length(len(names), runtime.batch_size))
        results = runtime.progress(map_pieces(self._prepare, pieces, self._device), "indexing", len(pieces))
        for piece, (digests, new, problems) in zip(pieces, results, strict=True):
            if not all(map(self.extractor.holds, digests.values())):
                raise DDPError("A worker computes other features than this machine. Install one version on all.")
            for name in set(piece.names) - set(digests):
                self.digests.pop(name, None)
            self.digests |= digests
            self.encoded |= new
            for problem in problems:
                self.report(DDPError(problem))
            yield list(digests)
