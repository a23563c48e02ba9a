"""The half of extracting features that reads files. It holds no tower, so threads and worker processes can do it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ddp.base.errors import DDPError
from ddp.data.images import digest_image, read_image
from ddp.features.store import FeatureCache
from ddp.features.tiles import FINER, Views, cut_views

OVERSIZE = 1.5  # a reduced JPEG keeps at least so many pixels for each that a tower gets


class Fetched(NamedTuple):
    """One image for one backbone: its stored values, or else its pixels."""

    digest: str | None  # None for an image that is no file
    stored: bool
    array: np.ndarray
    boxes: np.ndarray | None = None  # of the tiles, beside pixels


class Stacked(NamedTuple):
    """A batch of them."""

    digests: Sequence[str | None]
    stored: Sequence[bool]
    values: Tensor  # of those that were stored
    pixels: Tensor  # of the others
    boxes: Tensor


def _read_stored(caches: Sequence[FeatureCache], digest: str | None) -> np.ndarray | None:
    for cache in caches:
        if digest and (values := cache.get(digest)) is not None:
            return values
    return None


@dataclass(frozen=True)
class Fetcher:
    """With an image size and caches for each backbone."""

    sizes: Sequence[int]
    caches: Sequence[Sequence[FeatureCache]]
    reduced: bool = False  # whether a large JPEG is decoded at a fraction of its size
    tiles: int = 0

    def fetch(self, image: Path | Image.Image, digest: str | None = None) -> list[Fetched]:
        """`image` is a file or upright RGB, and is decoded once at most. `digest` is the file's, if that is known."""
        if isinstance(image, Path) and any(self.caches):
            digest = digest or digest_image(image)
        stored = [_read_stored(caches, digest) for caches in self.caches]
        sizes = {size for size, values in zip(self.sizes, stored, strict=True) if values is None}
        views = self._read_views(image, sizes, digest) if sizes else {}
        return [
            Fetched(digest, False, *views[size]) if values is None else Fetched(digest, True, values)
            for size, values in zip(self.sizes, stored, strict=True)
        ]

    def stored(self, digest: str | None) -> list[Fetched] | None:
        """The same, if every backbone's values are stored."""
        stored = [_read_stored(caches, digest) for caches in self.caches]
        fetched = [Fetched(digest, True, values) for values in stored if values is not None]
        return fetched if len(fetched) == len(stored) else None

    def _read_views(self, image: Path | Image.Image, sizes: set[int], digest: str | None) -> dict[int, Views]:
        def cut(whole: Image.Image) -> dict[int, Views]:
            return {size: cut_views(whole, size, self.tiles) for size in sizes}

        if isinstance(image, Image.Image):
            return cut(image)
        least = round(OVERSIZE * max(self.sizes) * (FINER if self.tiles else 1))
        views = read_image(image, cut, least if self.reduced else None)
        if digest and digest_image(image) != digest:
            raise DDPError(f"{image}: the file has changed since it was first read")
        return views


def stack(images: Sequence[Sequence[Fetched]], backbones: int) -> list[Stacked]:
    """From each image's results to a batch for each backbone."""
    batches = []
    for backbone in range(backbones):
        own = [image[backbone] for image in images]
        values = torch.from_numpy(np.array([image.array for image in own if image.stored]))
        pixels = torch.from_numpy(np.array([image.array for image in own if not image.stored]))
        boxes = torch.from_numpy(np.array([image.boxes for image in own if not image.stored]))
        digests, stored = [image.digest for image in own], [image.stored for image in own]
        batches.append(Stacked(digests, stored, values, pixels, boxes))
    return batches
