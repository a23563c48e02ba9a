"""The cosine between an image's summary and the mean summary of a class's positives."""

import numpy as np
import torch
import torch.nn.functional as F

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.base.settings import Settings
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.methods.task import Learned, Scorer, Task

TITLE = "Nearest mean"


class Config(Settings):
    enabled: bool = True  # false leaves a method out of the experiment
    threshold: float = 0.6


class Method:
    def __init__(self, config: Config, backbone: Backbone) -> None:
        self.config = config
        self.width = backbone.image.output_width

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        summaries = map_rows(
            lambda features: features.tokens.summary, task.images, task.rows, [self.width], task.runtime, "means"
        )
        sums = (task.labels == 1).T @ summaries
        return Learned({"sums": np.concatenate([earlier["sums"], sums]) if earlier else sums})

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        means = F.normalize(torch.tensor(state["sums"], device=runtime.device), dim=-1)
        return lambda features: features.tokens.summary @ means.T - self.config.threshold
