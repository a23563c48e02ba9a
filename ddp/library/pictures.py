"""Knowing a photograph by its picture, whatever metadata has been written into its file since. No torch.

A few values of its summary single out the files that may show it. Only those are decoded, and compared exactly.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ddp.base.errors import DDPError
from ddp.data.images import read_image, squash

KEY_BYTES = 16
SKETCH = 64  # values of a summary
DIGEST_BYTES = 16
NO_DIGEST = bytes(DIGEST_BYTES)
SIDE = 256  # at which pixels are compared
NEAR = 0.98  # a cosine of sketches, which one picture exceeds on any machine and in any precision
ROUNDING = 3  # steps by which two sketches of one picture may differ in all, on one machine
FEW = 5  # photographs, which are too few to tell how far apart photographs usually lie
CLIFF = 6  # times nearer than usual, in squared distance, are the frames of a burst


class Picture(NamedTuple):
    sketch: np.ndarray  # int8
    digest: bytes = NO_DIGEST  # of its pixels; none for a photograph of a lesson, or in a model of format 3


def make_key(digest: str) -> bytes:
    """What a model knows a file by: the start of its SHA-256."""
    return bytes.fromhex(digest)[:KEY_BYTES]


def sketch_summaries(summaries: np.ndarray) -> np.ndarray:
    """The first values of each, rounded as a kept photograph's are. [N, E] → [N, SKETCH]"""
    largest = np.abs(summaries.astype(np.float32)).max(-1, keepdims=True)
    return np.round(127 * summaries[..., :SKETCH].astype(np.float32) / largest).astype(np.int8)


def digest_pixels(image: Path | Image.Image) -> bytes:
    def digest(whole: Image.Image) -> bytes:
        return hashlib.sha256(squash(whole, SIDE).tobytes()).digest()[:DIGEST_BYTES]

    return read_image(image, digest, least=SIDE) if isinstance(image, Path) else digest(image)


@lru_cache(maxsize=4096)
def _digest_file(path: Path, key: bytes) -> bytes:
    """`key` stands for its content."""
    with suppress(DDPError):
        return digest_pixels(path)
    return NO_DIGEST


def _normalise(sketches: np.ndarray) -> np.ndarray:
    values = sketches.astype(np.float32)
    return values / np.linalg.norm(values, axis=-1, keepdims=True).clip(1e-6)


class Recogniser:
    """It gives each photograph the key under which a model knows its picture, or else the photograph's own."""

    def __init__(self, pictures: Mapping[bytes, Picture]) -> None:
        self.pictures = pictures
        self._by_digest = {own.digest: key for key, own in pictures.items() if own.digest != NO_DIGEST}
        self._undigested = [key for key, own in pictures.items() if own.digest == NO_DIGEST]
        self._sketches = np.array([pictures[key].sketch for key in self._undigested], np.int16)
        self._directions = _normalise(np.array([own.sketch for own in pictures.values()]))

    def find_key(self, key: bytes, picture: Picture) -> bytes:
        if key in self.pictures:
            return key
        if picture.digest in self._by_digest or not self._undigested:
            return self._by_digest.get(picture.digest, key)
        differences = np.abs(self._sketches - picture.sketch).sum(1)
        return self._undigested[differences.argmin()] if differences.min() <= ROUNDING else key

    def find_keys(self, keys: Sequence[bytes], every_sketch: np.ndarray, paths: Sequence[str | Path]) -> list[bytes]:
        """For files, and the sketches of their summaries. An image that is no file has an empty key."""
        found = list(keys)
        for start in range(0, len(found) if self.pictures else 0, 4096):
            sketches = every_sketch[start : start + 4096]
            near = (_normalise(sketches) @ self._directions.T).max(1) > NEAR
            for row in (start + np.flatnonzero(near)).tolist():
                if keys[row] and keys[row] not in self.pictures:
                    digest = _digest_file(Path(paths[row]), keys[row]) if self._by_digest else NO_DIGEST
                    picture = Picture(sketches[row - start], digest)
                    found[row] = self.find_key(keys[row], picture)
        return found


def order_by_novelty(sketches: np.ndarray, most: int) -> list[int]:
    """Up to `most` rows, the last first. But a row waits while others are over twice as far from all that are taken.

    So the frames of a burst come after every photograph that differs from the rest. There the list ends, since the
    distances fall off a cliff.
    """
    directions = _normalise(sketches)
    distances = np.full(len(sketches), 4.0)  # squared, to the nearest that is taken
    rows: list[int] = []
    taken_at: list[float] = []
    while len(rows) < min(most, len(sketches)):
        farthest = distances.max()
        if len(rows) >= FEW and farthest < taken_at[len(rows) // 2] / CLIFF:
            break
        rows.append(int(np.flatnonzero(distances >= farthest / 4)[-1]))
        taken_at.append(farthest)
        distances = np.minimum(distances, (2 - 2 * directions @ directions[rows[-1]]).clip(0))
        distances[rows[-1]] = -1
    return rows
