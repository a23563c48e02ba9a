"""Photographs that a user points to, as examples or counter-examples."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from ddp.base.errors import DDPError, listing
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.regions import quantised
from ddp.readers.stream import Pictures, read_batches, several
from ddp.teaching.evidence import key_of

Examples = dict[bytes, tuple[str, np.ndarray]]  # each different photograph's name and 8-bit features


def read_examples(pictures: Pictures, extractor: Extractor) -> Examples:
    """Those that cannot be read are named together."""

    def fetch(picture: Path | Image.Image) -> tuple[bytes, list[Fetched]]:
        fetched = extractor.fetcher.fetch(picture)
        return key_of(fetched[0].digest or hashlib.sha256(fetched[0].array.tobytes()).hexdigest()), fetched

    examples: Examples = {}
    problems: list[DDPError] = []
    for names, batch in read_batches(several(pictures), fetch, extractor.runtime.batch_size, problems.append):
        features = extractor.features([fetched for _, fetched in batch])
        values = quantised(features.region_tokens.every).numpy(force=True)
        examples |= {key: (name, own) for (key, _), name, own in zip(batch, names, values, strict=True)}
    if problems:
        lines = listing(list(map(str, problems)), "\n  ")
        raise DDPError(f"Nothing was changed, since these cannot be used:\n  {lines}")
    return examples
