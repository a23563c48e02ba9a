"""Cutting images × classes into chunks that fit the memory budget, and counting their operations."""

import math

from ddp.compute.runtime import BYTES_A_VALUE, Runtime
from ddp.methods.prompts.placement import Placement
from ddp.paper.prompts import ClassTexts

# Of a block's input. Past this a chunk's MLP outgrows the allocator's 32 MB blocks, and gets slower.
CPU_BYTES = 6_400_000


def slice_evenly(count: int, most: int) -> list[slice]:
    size = math.ceil(count / math.ceil(count / most)) if count else 1
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def cut_chunks(
    placement: Placement, images: int, classes: int, runtime: Runtime, training: bool, texts: ClassTexts | None = None
) -> list[tuple[slice, slice]]:
    """Slices of the images and of the classes. Classes that share a visual prompt stay together."""
    config = placement.config
    tower = placement.tower
    polarities = 2 if config.polarity == "both" else 1
    # For one class's text, and for one pair of an image and a visual prompt's owner:
    sentence = 0
    if texts:
        positions = polarities * (texts.sentences.shape[2] + config.length)
        sentence = positions * texts.tower.width * len(texts.tower.blocks) * BYTES_A_VALUE
    values = polarities * (tower.length + (config.length if config.attach == "input" else 0))
    if config.visual:
        values *= tower.width
        pair = values * BYTES_A_VALUE * (len(tower.blocks) - placement.blocks.start if training else 1)
    else:
        pair = values * 32
    pairs = runtime.memory // pair
    if runtime.device.type == "cpu":
        pairs = min(pairs, CPU_BYTES // (values * runtime.dtype.itemsize))
    image_slices = slice_evenly(images, max(1, pairs))
    together = min(pairs // max(images, 1), runtime.memory // (images * pair + sentence or 1))
    shared = config.visual and config.sharing != "class"
    class_slices = slice_evenly(classes, classes if shared else max(1, together))
    return [(rows, columns) for columns in class_slices for rows in image_slices]


def count_operations(placement: Placement, images: int, owners: int) -> float:
    """Roughly, for one forward pass."""
    tower = placement.tower
    start = placement.blocks.start
    return images * 24 * tower.length * tower.width**2 * (start + 2 * owners * (len(tower.blocks) - start))
