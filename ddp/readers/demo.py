"""Generated scenes for the quick start: a few drawn things on a cluttered ground."""

import colorsys
import io
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field, NonNegativeInt, PositiveInt

from ddp.base.files import write_bytes, write_csv
from ddp.base.settings import Settings

SIDE = 224
Outline = list[tuple[float, float]]


def _trace_round(radii: list[float]) -> Outline:
    angles = [2 * math.pi * i / len(radii) for i in range(len(radii))]
    return [(r * math.sin(a), -r * math.cos(a)) for r, a in zip(radii, angles, strict=True)]


def _mirror(right: Outline) -> Outline:
    return right + [(-x, y) for x, y in reversed(right)]


# Polygons in [-1, 1]², with y downwards. The first is the thing itself, and any others are white details.
THINGS: dict[str, list[Outline]] = {
    "arrow": [_mirror([(0, -1), (0.7, -0.1), (0.22, -0.1), (0.22, 1)])],
    "cross": [_mirror([(0.28, -0.9), (0.28, -0.28), (0.9, -0.28), (0.9, 0.28), (0.28, 0.28), (0.28, 0.9)])],
    "flower": [
        _trace_round([0.4 + 0.6 * abs(math.sin(6 * math.pi * i / 96)) for i in range(96)]),
        _trace_round([0.25] * 16),
    ],
    "house": [
        _mirror([(0, -1), (1, -0.1), (0.7, -0.1), (0.7, 0.9)]),
        _mirror([(0.2, 0.2), (0.2, 0.85)]),
    ],
    "ring": [_trace_round([0.9] * 40), _trace_round([0.5] * 40)],
    "star": [_trace_round([1.0, 0.4] * 5)],
}


class Scenes(Settings):
    train: PositiveInt
    test: PositiveInt
    most_things: int = Field(default=3, ge=1, le=4)
    seed: NonNegativeInt = 0


def generate(scenes: Scenes, folder: Path) -> Path:
    """Write the scenes and their label table, and return the table's path."""
    rows = []
    for number, (split, count) in enumerate({"train": scenes.train, "test": scenes.test}.items()):
        for index in range(count):
            random = np.random.default_rng([scenes.seed, number, index])
            names = sorted(random.choice(list(THINGS), random.integers(scenes.most_things) + 1, replace=False))
            file = f"scenes/{split}-{index:04}.jpg"
            content = io.BytesIO()
            _draw(names, random).save(content, "JPEG", quality=90)
            write_bytes(folder / file, content.getvalue())
            rows.append({"image": file, "labels": "|".join(names), "split": split})
    write_csv(folder / "labels.csv", rows, ["image", "labels", "split"])
    return folder / "labels.csv"


def _draw(names: list[str], random: np.random.Generator) -> Image.Image:
    def colour(saturation: float, value: float) -> tuple[int, ...]:
        return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(random.random(), saturation, value))

    image = Image.new("RGB", (SIDE, SIDE), colour(0.12, 0.92))
    pen = ImageDraw.Draw(image)
    for _ in range(4):
        pen.line(random.uniform(0, SIDE, 4).tolist(), colour(0.2, 0.82), width=6)
    for name, corner in zip(names, random.permutation(4), strict=False):
        centre = SIDE * (0.26 + 0.48 * np.array(divmod(corner, 2)) + random.uniform(-0.03, 0.03, 2))
        angle = random.uniform(-0.35, 0.35)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        scale = SIDE * random.uniform(0.18, 0.24)
        for index, outline in enumerate(THINGS[name]):
            points = centre + scale * np.array(outline) @ turn
            pen.polygon(points.ravel().tolist(), "white" if index else colour(0.85, random.uniform(0.45, 0.8)))
    return image
