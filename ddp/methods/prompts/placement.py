"""Which blocks of the image tower take prompts, and so where the shared encoding stops."""

from dataclasses import dataclass

from ddp.backbone.towers import ImageTower
from ddp.base.errors import DDPError
from ddp.features.encoder import Encoder
from ddp.methods.prompts.config import PromptsConfig

PROMPTED_BLOCKS = 5


def prompted_blocks(config: PromptsConfig, depth: int) -> range:
    """Counted from 0. Empty, and past the last block, without visual prompts."""
    if not config.visual:
        return range(depth, depth)
    if config.attach == "input":
        return range(depth)
    if config.blocks == "auto":
        return range(max(0, depth - PROMPTED_BLOCKS), depth)
    numbers = [int(number) for number in config.blocks.split("-")]
    if numbers[-1] > depth:
        raise DDPError(f"prompts.blocks={config.blocks} should lie within 1-{depth}, this backbone's blocks.")
    return range(numbers[0] - 1, numbers[-1])


def encoder_for(tower: ImageTower, config: PromptsConfig, augmented: bool) -> Encoder:
    """Storing features pays only if training sees each image as it is, and if some block lies before the prompts."""
    depth = prompted_blocks(config, len(tower.blocks)).start
    return Encoder(tower, depth, storable=depth > 0 and not augmented)


@dataclass(frozen=True)
class Placement:
    """A tower with prompts of some shape."""

    tower: ImageTower
    config: PromptsConfig

    @property
    def blocks(self) -> range:
        return prompted_blocks(self.config, len(self.tower.blocks))
