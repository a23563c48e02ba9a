"""Activation maps over a photograph, as in the paper's Figure 7."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from ddp.figures.canvas import encoded, plain_text

COLUMNS = 4


def scaled(weights: np.ndarray) -> np.ndarray:
    """From 0 at their least to 1 at their greatest."""
    return (weights - weights.min()) / max(float(np.ptp(weights)), 1e-12)


def overlay(photo: Image.Image, weights: np.ndarray) -> Image.Image:
    """The photograph under `weights` [side, side]."""
    coarse = Image.fromarray(scaled(weights).astype(np.float32))
    heat = np.asarray(coarse.resize(photo.size, Image.Resampling.BICUBIC)).clip(0, 1)
    return Image.blend(photo, Image.fromarray(colormaps["turbo"](heat, bytes=True)[..., :3]), 0.5)


@plain_text()
def explanation(photo: Image.Image, title: str, maps: Sequence[tuple[str, np.ndarray]], kind: str = "png") -> bytes:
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
    return encoded(figure, kind)
