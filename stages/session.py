"""What every stage that runs the encoder starts with."""

from functools import cached_property

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.config import BackboneConfig
from ddp.backbone.towers import Backbone
from ddp.base.files import write_json
from ddp.compute.config import RuntimeConfig
from ddp.compute.runtime import Runtime
from ddp.features.images import Images
from ddp.features.setup import stored_extractor
from ddp.methods.prompts.config import PromptsConfig, TrainConfig
from ddp.methods.prompts.placement import encoder_for
from ddp.methods.task import Task, task_of
from stages import layout

RESERVE = 1e8  # bytes that the store leaves free for the stages' outputs


class Session:
    def __init__(self) -> None:
        self.prompts = layout.read_section("prompts", PromptsConfig)
        self.train = layout.read_section("train", TrainConfig)
        self.runtime = Runtime.of(layout.read_section("runtime", RuntimeConfig))
        self.index = layout.read_index()
        partner = Checkpoint.load(layout.PARTNER) if layout.read_partner() else None
        self.backbone = Backbone(Checkpoint.load(layout.BACKBONE), self.runtime.device, self.runtime.dtype, partner)
        regions = layout.read_section("backbone", BackboneConfig).regions
        self.encoder = encoder_for(self.backbone, self.prompts, self.train.augment, regions)

    @cached_property
    def images(self) -> Images:
        """All of the index. What the store lacks, on this machine or since a pruning, is encoded when it is read."""
        extractor = stored_extractor(self.backbone, self.encoder, self.runtime, RESERVE)
        return Images(extractor, self.index.images.paths, self.index.digests)

    def task(self, name: str) -> Task:
        return task_of(layout.read_split(), name, self.index.images, self.images)

    def record(self, *stage: str) -> None:
        write_json(layout.environment(*stage), self.runtime.environment())
