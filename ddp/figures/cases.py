"""The images worth looking at, and their pictures."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ddp.figures.activation import overlay
from ddp.figures.canvas import data_uri

EACH = 6
TILE = 150
# The true label, and the sign by which the highest or the lowest margin comes first.
KINDS = {"Surest hits": (1, 1), "Worst false positives": (0, 1), "Worst misses": (1, -1)}


def notable(margins: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, int, int]]:
    """A kind, a row and a column. No class comes twice within a kind."""
    for kind, (label, sign) in KINDS.items():
        keys = np.where(labels == label, sign * margins, -np.inf)
        for column in np.argsort(-keys.max(0), kind="stable")[:EACH]:
            if np.isfinite(keys[row := keys[:, column].argmax(), column]):
                yield kind, int(row), int(column)


def tile(photo: Image.Image, weights: np.ndarray) -> str:
    """The photograph above its activation map."""
    small = photo.resize((TILE, TILE))
    both = Image.new("RGB", (TILE, 2 * TILE))
    content = io.BytesIO()
    both.paste(small)
    both.paste(overlay(small, weights), (0, TILE))
    both.save(content, "JPEG", quality=85)
    return data_uri(content.getvalue(), "jpeg")
