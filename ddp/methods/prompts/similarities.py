"""s± of some classes on every evaluation image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ddp.base.arrays import write_npz


def save_similarities(path: Path, images: Sequence[Path], classes: list[str], similarities: np.ndarray) -> None:
    """`similarities` is [images, classes, 2]."""
    names = np.array([image.name for image in images])
    positive, negative = np.moveaxis(similarities, -1, 0)
    write_npz(path, images=names, classes=np.array(classes), positive=positive, negative=negative)


def load_margins(files: Sequence[Path]) -> list[np.ndarray]:
    """Δ of the classes seen after each task, [images, seen]. A class's latest file is the one that counts."""
    columns: dict[str, np.ndarray] = {}
    margins = []
    for file in files:
        with np.load(file) as content:
            own = content["positive"] - content["negative"]
            columns |= dict(zip(content["classes"].tolist(), own.T, strict=True))
        margins.append(np.stack(list(columns.values()), 1))
    return margins
