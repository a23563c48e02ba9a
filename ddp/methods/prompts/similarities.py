"""s± of some classes on every evaluation image."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ddp.base.arrays import write_npz


def save_similarities(path: Path, images: Sequence[Path], classes: list[str], similarities: np.ndarray) -> None:
    """`similarities` is [images, classes, 2]."""
    names = np.array([image.name for image in images])
    positive, negative = np.moveaxis(similarities, -1, 0)
    write_npz(path, images=names, classes=np.array(classes), positive=positive, negative=negative)


def parse_margins(content: bytes) -> np.ndarray:
    with np.load(io.BytesIO(content)) as arrays:
        return arrays["positive"] - arrays["negative"]


class Margins:
    """Δ of the classes seen after each task. `read` gives a task's file, which has its own classes or all seen ones."""

    def __init__(self, read: Callable[[int], bytes], seen: Sequence[int]) -> None:
        self.read = read
        self.seen = seen
        self._own: dict[int, np.ndarray] = {}

    def __getitem__(self, task: int) -> np.ndarray:
        if task not in self._own:
            margins = parse_margins(self.read(task))
            if task and margins.shape[1] == self.seen[task]:  # one prompt serves all classes, and has moved
                return margins
            self._own[task] = margins
        for earlier in range(task):
            if earlier not in self._own:
                self._own[earlier] = parse_margins(self.read(earlier))
        return np.concatenate([self._own[index] for index in range(task + 1)], 1)
