"""Photographs that a user points to, as examples or counter-examples."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ddp.base.errors import DDPError, listing
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.regions import quantised
from ddp.readers.stream import Pictures, read_batches, several
from ddp.teaching.evidence import key_of
from ddp.teaching.pictures import SKETCH, Picture, digest_pixels


class Example(NamedTuple):
    name: str
    values: np.ndarray  # its 8-bit features
    digest: bytes  # of its pixels

    @property
    def picture(self) -> Picture:
        return Picture(self.values[0, :SKETCH], self.digest)


Examples = dict[bytes, Example]  # under each different file's key


def read_examples(pictures: Pictures, extractor: Extractor) -> Examples:
    """Those that cannot be read are named together."""

    def fetch(picture: Path | Image.Image) -> tuple[bytes, bytes, list[Fetched]]:
        fetched = extractor.fetcher.fetch(picture)
        key = key_of(fetched[0].digest or hashlib.sha256(fetched[0].array.tobytes()).hexdigest())
        return key, digest_pixels(picture), fetched

    examples: Examples = {}
    problems: list[DDPError] = []
    for names, batch in read_batches(several(pictures), fetch, extractor.runtime.batch_size, problems.append):
        features = extractor.features([fetched for _, _, fetched in batch])
        values = quantised(features.region_tokens.every).numpy(force=True)
        for (key, digest, _), name, own in zip(batch, names, values, strict=True):
            examples[key] = Example(name, own, digest)
    if problems:
        lines = listing(list(map(str, problems)), "\n  ")
        raise DDPError(f"Nothing was changed, since these cannot be used:\n  {lines}")
    return examples
