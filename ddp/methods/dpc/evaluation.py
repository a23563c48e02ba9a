"""A group's accuracy, zero-shot and at any collaboration weight."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.compute.batches import map_rows
from ddp.compute.parameters import Tensors
from ddp.compute.runtime import Runtime
from ddp.methods.dpc.config import Kind
from ddp.methods.dpc.fitting import open_pixels
from ddp.methods.dpc.learners import build_prompts, prepare_classes
from ddp.methods.dpc.model import Classes, encode_images, mix
from ddp.methods.dpc.protocol import Group


@dataclass
class GroupScorer:
    """A weight of None means zero-shot, and 0 the learner by itself."""

    kind: Kind
    backbone: Backbone
    text_backbone: Backbone  # PromptKD's teacher, or else the same
    group: Group
    base: bool
    tuned: Tensors
    parallel: Tensors
    runtime: Runtime
    cache: Arrays  # of image features; it is filled as they are needed

    def prompts(self, weight: float | None) -> Tensors:
        return {} if weight is None else mix(build_prompts(self.tuned), build_prompts(self.parallel), weight, self.base)

    def images(self, weight: float | None) -> np.ndarray:
        prompts = self.prompts(weight)
        tower = self.backbone.image
        test = self.group.test
        key = repr(weight) if "visual" in prompts else "plain"
        if key not in self.cache:
            width = len(prompts["projector.bias_2"]) if "projector.bias_2" in prompts else tower.output_width
            source = open_pixels(test, tower.size)
            rows = range(len(test))
            encode = partial(encode_images, tower, prompts=prompts)
            self.cache[key] = map_rows(encode, source, rows, [width], self.runtime, "encoding")
        return self.cache[key]

    @cached_property
    def _classes(self) -> Classes:
        return prepare_classes(self.kind, self.text_backbone, self.group.classes)

    @torch.no_grad()
    def texts(self, weight: float | None) -> Tensor:
        classes = Classes(self.backbone, self.group.classes, self.group.template) if weight is None else self._classes
        return classes.features(self.prompts(weight))

    def cosines(self, weight: float | None) -> np.ndarray:
        return self.images(weight) @ self.texts(weight).numpy(force=True).T

    def accuracy(self, weight: float | None) -> float:
        return 100 * float(np.mean(self.cosines(weight).argmax(1) == [label for _, label in self.group.test]))
