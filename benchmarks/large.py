"""A large, indexed library from a small one: its files repeated with a number appended, its features perturbed."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from ddp.features.regions import quantised
from ddp.tagger.library import Library

NOISE = 0.3  # of a vector's length
IN_A_FOLDER = 1000


def enlarge(source: Library, folder: Path, count: int) -> None:
    """The features go into the store, where `ddp cache --prune` finds them once they are no longer used."""
    shelf = source.images.extractor.shelves[0]
    random = torch.Generator().manual_seed(0)
    for number in range(count):
        row = number % len(source)
        original = source.images.paths[row]
        path = folder / f"{number // IN_A_FOLDER:03}" / f"{number:06}{original.suffix}"
        if path.exists():
            continue
        content = original.read_bytes() + str(number).encode()
        values = torch.tensor(np.array(shelf.get(source.images.digests[row]), np.float32))
        noise = NOISE * values.square().mean(1, keepdim=True).sqrt() * torch.randn(values.shape, generator=random)
        shelf.put(hashlib.sha256(content).hexdigest(), quantised(values + noise).numpy())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
