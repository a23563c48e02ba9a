"""What every stage that runs the encoder starts with."""

from contextlib import AbstractContextManager
from pathlib import Path

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.towers import Backbone
from ddp.compute.batches import Pixels, Source, TaskData, Transform
from ddp.compute.runtime import Runtime
from ddp.compute.token_cache import TokenCache
from ddp.data.images import squash
from ddp.features.encoder import Encoder
from stages import layout
from stages.resume import resumable


class Session:
    def __init__(self) -> None:
        self.config, self.index = layout.read_config(), layout.read_index()
        self.runtime = Runtime.of(self.config.runtime)
        self.backbone = Backbone(Checkpoint.load(layout.BACKBONE), self.runtime.device, self.runtime.dtype)
        self.encoder = Encoder(self.backbone.image, self.config.prompts, self.config.train.augment)

    def pixels(self, augment: Transform = squash) -> Pixels:
        return Pixels(self.index.images.paths, self.backbone.spec.image_size, augment)

    def source(self, augment: Transform = squash) -> Source:
        """The token cache where the settings allow one, and otherwise the images."""
        return TokenCache(layout.FEATURES) if self.encoder.cached else self.pixels(augment)

    def task(self, name: str, augment: Transform = squash) -> TaskData:
        """Its own images and its own classes' labels: nothing else reaches training."""
        task = layout.read_split().tasks[name]
        labels = self.index.images.rows(task.train).columns(task.classes).labels
        return TaskData(task.classes, self.source(augment), task.train, labels)

    def resumable(self, *inputs: object) -> AbstractContextManager[Path]:
        """A folder for unfinished work with this data, backbone and code, and these `inputs`."""
        code = [Path("ddp", package) for package in ("data", "backbone", "compute", "engine")]
        return resumable(layout.INDEX, self.backbone.spec, *code, *inputs, leads=self.runtime.leads)
