"""What every stage that runs the encoder starts with."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.settings import Settings
from ddp.compute.batches import Pixels, Source, TaskData, Transform
from ddp.compute.runtime import Runtime
from ddp.compute.token_cache import TokenCache
from ddp.data.images import squash
from ddp.engine.encoder import Encoder
from stages import layout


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

    @contextmanager
    def resumable(self, *inputs: str | Path | Settings) -> Iterator[Path]:
        """A folder that outlives a failure. Only a run with the same data, backbone, code and `inputs` finds it."""
        code = [
            file for package in ("backbone", "compute", "engine") for file in sorted(Path("ddp", package).glob("*.py"))
        ]
        digest = hashlib.sha256()
        for item in (layout.INDEX, layout.BACKBONE_SPEC, *code, *inputs):
            digest.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
        folder = layout.RESUME / digest.hexdigest()[:16]
        if not self.runtime.leads:
            yield folder
            return
        layout.RESUME.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):  # experiments in parallel may want the same work
            yield folder
            shutil.rmtree(folder, ignore_errors=True)
