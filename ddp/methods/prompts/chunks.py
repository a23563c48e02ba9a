"""Cutting images × classes into chunks that fit the memory budget, and compiling where the work repays it."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ddp.backbone.towers import TextTower
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Encoder

BYTES_A_VALUE = 4 * 28  # what one block keeps for the backward pass, for each value of its input
CPU_VALUES = 1_600_000  # past this a chunk's MLP outgrows the allocator's 32 MB blocks, and gets slower


def even_slices(count: int, most: int) -> list[slice]:
    size = math.ceil(count / math.ceil(count / most)) if count else 1
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def chunks(
    encoder: Encoder, images: int, classes: int, runtime: Runtime, training: bool, text: TextTower | None = None
) -> list[tuple[slice, slice]]:
    """Slices of the images and of the classes. Classes that share a visual prompt stay together."""
    config, tower = encoder.config, encoder.tower
    polarities = 2 if config.polarity == "both" else 1
    # For one class's text, and for one pair of an image and a visual prompt's owner:
    sentence = polarities * (config.length + 8) * text.width * len(text.blocks) * BYTES_A_VALUE if text else 0
    values = polarities * (tower.tokens + (config.length if config.attach == "input" else 0))
    if config.visual:
        values *= tower.width
        pair = values * BYTES_A_VALUE * (len(tower.blocks) - encoder.blocks.start if training else 1)
    else:
        pair = values * 32
    pairs = runtime.memory // pair
    if runtime.device.type == "cpu":
        pairs = min(pairs, CPU_VALUES // values)
    image_slices = even_slices(images, max(1, pairs))
    together = min(pairs // max(images, 1), runtime.memory // (images * pair + sentence or 1))
    shared = config.visual and config.sharing != "class"
    class_slices = even_slices(classes, classes if shared else max(1, together))
    return [(rows, columns) for columns in class_slices for rows in image_slices]


def operations(encoder: Encoder, images: int, owners: int) -> float:
    """Roughly, for one forward pass."""
    tower, start = encoder.tower, encoder.blocks.start
    return images * 24 * tower.tokens * tower.width**2 * (start + 2 * owners * (len(tower.blocks) - start))


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


class Compiled:
    """Runs the first shapes that it sees compiled. A last, smaller batch would not repay compiling again."""

    def __init__(self, function: Callable[..., Any], enabled: bool) -> None:
        self.function, self.enabled = function, enabled
        self.shapes: list[torch.Size] | None = None

    def __call__(self, *arguments: Any) -> Any:
        shapes = [value.shape for value in arguments if isinstance(value, Tensor)]
        self.shapes = self.shapes or shapes
        return (_compiled(self.function) if self.enabled and shapes == self.shapes else self.function)(*arguments)
