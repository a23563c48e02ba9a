"""Photographs that a user points to, as examples or counter-examples."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ddp.base.errors import DDPError, join_some
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.regions import quantise
from ddp.library.indexer import open_library
from ddp.library.library import Library
from ddp.library.pictures import NO_DIGEST, SKETCH, Picture, digest_pixels, make_key
from ddp.readers.stream import Pictures, as_iterable, read_batches


class Example(NamedTuple):
    name: str
    values: np.ndarray  # its 8-bit features
    digest: bytes  # of its pixels

    @property
    def picture(self) -> Picture:
        return Picture(self.values[0, :SKETCH], self.digest)


Examples = dict[bytes, Example]  # under each different file's key


def _take_examples(library: Library) -> Examples:
    """Also of a file that has changed since it was read."""
    examples = {}
    for row, values in enumerate(library.photos.pack() if library else ()):
        files = library.find_unchanged_files(row)
        digest = digest_pixels(files[0]) if files else NO_DIGEST
        examples[library.keys[row]] = Example(str(library.paths[row]), values, digest)
    return examples


def read_examples(pictures: Pictures | Library, extractor: Extractor) -> Examples:
    """Those that cannot be read are named together."""
    if isinstance(pictures, Library):
        return _take_examples(open_library(pictures, extractor))

    def fetch(picture: Path | Image.Image) -> tuple[bytes, bytes, list[Fetched]]:
        fetched = extractor.fetcher.fetch(picture)
        key = make_key(fetched[0].digest or hashlib.sha256(fetched[0].array.tobytes()).hexdigest())
        return key, digest_pixels(picture), fetched

    examples: Examples = {}
    problems: list[DDPError] = []
    for names, batch in read_batches(as_iterable(pictures), fetch, extractor.runtime.batch_size, problems.append):
        features = extractor.features([fetched for _, _, fetched in batch])
        values = quantise(features.region_tokens.every).numpy(force=True)
        for (key, digest, _), name, own in zip(batch, names, values, strict=True):
            examples[key] = Example(name, own, digest)
    if problems:
        lines = join_some(list(map(str, problems)), "\n  ")
        raise DDPError(f"Nothing was changed, since these cannot be used:\n  {lines}")
    return examples
