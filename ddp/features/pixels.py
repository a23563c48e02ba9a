"""Batches of pixels from image files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ddp.compute.batches import Batch, read_ahead
from ddp.compute.runtime import Runtime
from ddp.data.images import read_image, squash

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
