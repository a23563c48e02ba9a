"""Activation maps over photographs, as in the paper's Figure 7, and the cases that are worth one."""

import io
import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from ddp.figures.canvas import as_data_uri, encode_figure, plain_text

COLUMNS = 4
EACH = 6
TILE = 150
# The true label, and the sign by which the highest or the lowest margin comes first.
KINDS = {"Surest hits": (1, 1), "Worst false positives": (0, 1), "Worst misses": (1, -1)}


def rescale(weights: np.ndarray) -> np.ndarray:
    """From 0 at their least to 1 at their greatest."""
    return (weights - weights.min()) / max(float(np.ptp(weights)), 1e-12)


def overlay(photo: Image.Image, weights: np.ndarray) -> Image.Image:
    """The photograph under `weights` [side, side]."""
    coarse = Image.fromarray(rescale(weights).astype(np.float32))
    heat = np.asarray(coarse.resize(photo.size, Image.Resampling.BICUBIC)).clip(0, 1)
    return Image.blend(photo, Image.fromarray(colormaps["turbo"](heat, bytes=True)[..., :3]), 0.5)


@plain_text
def draw_explanation(
    photo: Image.Image, title: str, maps: Sequence[tuple[str, np.ndarray]], kind: str = "png"
) -> bytes:
    """The photograph, then each map with its caption."""
    photo = photo.copy()
    photo.thumbnail((640, 640))
    panels = [(title, photo), *((caption, overlay(photo, weights)) for caption, weights in maps)]
    columns = min(COLUMNS, len(panels))
    rows = math.ceil(len(panels) / COLUMNS)
    height = 3 * min(photo.height / photo.width, 2) + 0.4
    figure = Figure((3 * columns, height * rows), layout="constrained")
    for index, (caption, picture) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.imshow(picture)
        axes.set_title(caption, fontsize=11)
        axes.set_axis_off()
    return encode_figure(figure, kind)


def find_notable(margins: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, int, int]]:
    """A kind, a row and a column. No class comes twice within a kind."""
    for kind, (label, sign) in KINDS.items():
        keys = np.where(labels == label, sign * margins, -np.inf)
        for column in np.argsort(-keys.max(0), kind="stable")[:EACH]:
            if np.isfinite(keys[row := keys[:, column].argmax(), column]):
                yield kind, int(row), int(column)


def draw_tile(photo: Image.Image, weights: np.ndarray) -> str:
    """The photograph above its activation map."""
    small = photo.resize((TILE, TILE))
    both = Image.new("RGB", (TILE, 2 * TILE))
    content = io.BytesIO()
    both.paste(small)
    both.paste(overlay(small, weights), (0, TILE))
    both.save(content, "JPEG", quality=85)
    return as_data_uri(content.getvalue(), "jpeg")
