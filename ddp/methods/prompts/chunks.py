"""Cutting images × classes into chunks that fit the memory budget, and counting their operations."""

import math

from ddp.backbone.text import TextTower
from ddp.compute.runtime import Runtime
from ddp.methods.prompts.placement import Placement

BYTES_A_VALUE = 4 * 28  # what one block keeps for the backward pass, for each value of its input
CPU_BYTES = (
    6_400_000  # of a block's input; past this a chunk's MLP outgrows the allocator's 32 MB blocks, and gets slower
)


def even_slices(count: int, most: int) -> list[slice]:
    size = math.ceil(count / math.ceil(count / most)) if count else 1
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def chunks(
    placement: Placement, images: int, classes: int, runtime: Runtime, training: bool, text: TextTower | None = None
) -> list[tuple[slice, slice]]:
    """Slices of the images and of the classes. Classes that share a visual prompt stay together."""
    config = placement.config
    tower = placement.tower
    polarities = 2 if config.polarity == "both" else 1
    # For one class's text, and for one pair of an image and a visual prompt's owner:
    sentence = (
        polarities * text.length_with(config.length) * text.width * len(text.blocks) * BYTES_A_VALUE if text else 0
    )
    values = polarities * (tower.length + (config.length if config.attach == "input" else 0))
    if config.visual:
        values *= tower.width
        pair = values * BYTES_A_VALUE * (len(tower.blocks) - placement.blocks.start if training else 1)
    else:
        pair = values * 32
    pairs = runtime.memory // pair
    if runtime.device.type == "cpu":
        pairs = min(pairs, CPU_BYTES // (values * runtime.dtype.itemsize))
    image_slices = even_slices(images, max(1, pairs))
    together = min(pairs // max(images, 1), runtime.memory // (images * pair + sentence or 1))
    shared = config.visual and config.sharing != "class"
    class_slices = even_slices(classes, classes if shared else max(1, together))
    return [(rows, columns) for columns in class_slices for rows in image_slices]


def operations(placement: Placement, images: int, owners: int) -> float:
    """Roughly, for one forward pass."""
    tower = placement.tower
    start = placement.blocks.start
    return images * 24 * tower.length * tower.width**2 * (start + 2 * owners * (len(tower.blocks) - start))
