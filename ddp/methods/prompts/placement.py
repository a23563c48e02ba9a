"""Which blocks of the image tower take prompts, and so where the shared encoding stops."""

from dataclasses import dataclass

from torch import Tensor

from ddp.backbone.towers import Backbone, ImageTower
from ddp.base.errors import DDPError
from ddp.features.encoder import Encoder, choose_index_encoder
from ddp.sections import BackboneConfig, PromptsConfig

PROMPTED_BLOCKS = 5


def choose_blocks(config: PromptsConfig, depth: int) -> range:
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


def choose_encoder(
    backbone: Backbone, config: PromptsConfig, augmented: bool, section: BackboneConfig | None = None
) -> Encoder:
    """Storing features pays only if training sees each image as it is, and if some block lies before the prompts."""
    section = section or BackboneConfig()
    asked = {"backbone.tiles": section.tiles, "backbone.regions": section.regions, "A+B": backbone.partner}
    if any(asked.values()) and (config.visual or augmented):
        name = next(filter(asked.get, asked))
        raise DDPError(f"{name} is for the `fast` recipe: it needs prompts.visual=false and train.augment=false.")
    if section.tiles:
        return choose_index_encoder(backbone.image, section)
    patches = min(each.image.side**2 for each in (backbone, backbone.partner) if each)
    if section.regions and section.regions > patches:
        raise DDPError(f"backbone.regions={section.regions} should be at most {patches}, the number of patches.")
    depth = choose_blocks(config, len(backbone.image.blocks)).start
    return Encoder(backbone.image, depth, depth > 0 and not augmented, section.regions)


@dataclass(frozen=True)
class Placement:
    """An encoder, and prompts of some shape in the blocks after it."""

    encoder: Encoder
    config: PromptsConfig

    @property
    def tower(self) -> ImageTower:
        return self.encoder.tower

    @property
    def blocks(self) -> range:
        return choose_blocks(self.config, len(self.tower.blocks))

    def share_qkv(self, x: Tensor) -> Tensor | None:
        """In the first prompted block, the image's queries, keys and values are the same for every prompt."""
        if not self.blocks or self.config.attach == "input":
            return None
        return self.tower.blocks[self.blocks.start].qkv(x)
