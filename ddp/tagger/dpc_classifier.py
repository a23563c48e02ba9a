"""Classifying images with a DPC model file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import take_prefix
from ddp.base.errors import DDPError, fail
from ddp.compute.runtime import Runtime
from ddp.data.images import read_image
from ddp.features.crops import crop_square
from ddp.methods.dpc.model import encode_images, read_scale
from ddp.model.container import read_checked
from ddp.model.dpc import DpcModel
from ddp.model.policy import Scores, check_threshold
from ddp.readers.stream import Picture, read_batches


class Classifier:
    """One group's classes. DPC defines nothing for base and new classes together."""

    def __init__(self, path: str | Path, group: str | None, settings: Mapping[str, Any] | None = None) -> None:
        file = DpcModel.unpack(*read_checked(Path(path)))
        if group not in file.groups:
            raise DDPError(f"A DPC model chooses within one group of classes. Give --group {' or '.join(file.groups)}.")
        if fixed := [key for key in settings or {} if not key.startswith("runtime.") and key != "backbone.name"]:
            raise DDPError(f"{fixed[0]} is fixed in a DPC model file. Change it in dpc/params.yaml.")
        config = file.config.updated(settings or {})
        self.runtime = Runtime.of(config.runtime)
        checkpoint = load_checkpoint(config.backbone, made_with=file.backbone)
        self.backbone = Backbone(checkpoint, self.runtime.device, self.runtime.dtype)
        self.classes = file.groups[group]
        tensors = {name: torch.tensor(array, device=self.runtime.device) for name, array in file.arrays.items()}
        self.prompts = take_prefix(f"{group}/", tensors)

    @torch.no_grad()
    def stream(
        self,
        images: Iterable[Picture],
        threshold: float | None = None,
        on_error: Callable[[DDPError], None] = fail,
    ) -> Iterator[Scores]:
        """The score is the softmax over the group, and the margin a class's lead over its best rival."""
        check_threshold(threshold)
        tower = self.backbone.image

        def cropped(image: Image.Image) -> np.ndarray:
            return np.asarray(crop_square(image, tower.size))

        def read(image: Path | Image.Image) -> np.ndarray:
            return read_image(image, cropped) if isinstance(image, Path) else cropped(image)

        for names, pixels in read_batches(images, read, self.runtime.batch_size, on_error):
            v = encode_images(tower, torch.from_numpy(np.stack(pixels)).to(self.runtime.device), self.prompts)
            logits = read_scale(self.backbone) * v @ self.prompts["classes"].T
            best = torch.arange(len(self.classes), device=v.device) == logits.argmax(1, keepdim=True)
            ranked = logits.sort(1, descending=True).values
            scores = logits.softmax(1)
            margins = logits - torch.where(best, ranked[:, 1:2] if len(self.classes) > 1 else ranked, ranked[:, :1])
            parts = {
                "margins": margins,
                "logits": logits,
                "scores": scores,
                "present": best & (scores > (threshold or 0)),
                "answers": torch.zeros_like(logits),
            }
            yield Scores(names, self.classes, keys=(), **{key: part.numpy(force=True) for key, part in parts.items()})
