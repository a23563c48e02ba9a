"""From images to their features: out of the store where it has them, and otherwise through the encoder into it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.data.images import file_digest, open_image, squash
from ddp.features.encoder import Encoder, Features
from ddp.features.store import Shelf

log = logging.getLogger(__name__)


class Fetched(NamedTuple):
    """One image: its stored values, or else its pixels."""

    digest: str | None  # None for an image that is no file
    stored: bool
    array: np.ndarray


class Stacked(NamedTuple):
    """A batch of fetched images."""

    digests: Sequence[str | None]
    stored: Sequence[bool]
    values: Tensor  # of those that were stored
    pixels: Tensor  # of the others


@dataclass(frozen=True)
class Fetcher:
    """The half of the work that reads files. It holds no tower, so threads and worker processes can do it."""

    size: int
    shelves: Sequence[Shelf]

    def fetch(self, image: Path | Image.Image, digest: str | None = None) -> Fetched:
        """`image` is a file or upright RGB. `digest` is the file's, where that is known."""
        if isinstance(image, Image.Image):
            return Fetched(None, False, np.asarray(squash(image, self.size)))
        if not self.shelves:
            return Fetched(None, False, np.asarray(squash(open_image(image), self.size)))
        digest = digest or file_digest(image)
        for shelf in self.shelves:
            if (values := shelf.get(digest)) is not None:
                return Fetched(digest, True, values)
        pixels = np.asarray(squash(open_image(image), self.size))
        if file_digest(image) != digest:
            raise DDPError(f"{image}: the file has changed since it was first read")
        return Fetched(digest, False, pixels)


def stacked(images: Sequence[Fetched]) -> Stacked:
    def stack(stored: bool) -> Tensor:
        return torch.from_numpy(np.array([image.array for image in images if image.stored == stored]))

    return Stacked([image.digest for image in images], [image.stored for image in images], stack(True), stack(False))


@dataclass
class Extractor:
    """New features go to the first of `shelves` that takes them."""

    encoder: Encoder
    runtime: Runtime
    shelves: Sequence[Shelf] = ()
    _reported: set[Path] = field(default_factory=set)

    @property
    def fetcher(self) -> Fetcher:
        return Fetcher(self.encoder.tower.size, self.shelves)

    @torch.no_grad()
    def features(self, batch: Stacked) -> Features:
        if batch.stored and all(batch.stored):
            return Features(self.encoder, self.runtime.to_device(batch.values).float())
        values = torch.empty(len(batch.stored), *self.encoder.shape, device=self.runtime.device)
        known = [index for index, stored in enumerate(batch.stored) if stored]
        new = [index for index, stored in enumerate(batch.stored) if not stored]
        if known:
            values[known] = self.runtime.to_device(batch.values).float()
        if new:
            encoded = self.encoder.encode(self.runtime.to_device(batch.pixels))
            values[new] = encoded.float()
            if self.shelves:
                self._keep([batch.digests[index] for index in new], encoded.numpy(force=True))
        return Features(self.encoder, values)

    def _keep(self, digests: Sequence[str | None], encoded: np.ndarray) -> None:
        if not np.isfinite(encoded).all():
            raise DDPError("This backbone's tokens overflow half precision. Set train.augment=true to skip the store.")
        for digest, values in zip(digests, encoded, strict=True):
            for shelf in self.shelves if digest else ():
                if shelf.put(str(digest), values):
                    break
                if shelf.most and shelf.folder not in self._reported:
                    self._reported.add(shelf.folder)
                    log.warning("No more features are kept in %s, which %s.", shelf.folder.parent, shelf.refusal)
