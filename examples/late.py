"""Visual prompt tuning: a few tokens join the image's before block 5, and every task trains them."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from ddp.compute.parameters import Tensors, draw_normal
from ddp.features.encoder import Features
from ddp.methods.rivals.config import PromptedConfig
from ddp.methods.rivals.prompted import Prompted
from ddp.methods.task import Task

TITLE = "Late prompt"
INPUT = 5


class Config(PromptedConfig):
    length: PositiveInt = 4
    augment: bool = False  # so the first four blocks run once for an image, and their output is stored


class Method(Prompted[Config]):
    def start(self, earlier: Tensors, task: Task, random: np.random.Generator) -> Tensors:
        return {"prompt": draw_normal(random, self.config.length, self.tower.width)}

    def encode(self, parameters: Tensors, features: Features, training: bool) -> Tensor:
        prompt = parameters["prompt"].expand(len(features.values), -1, -1)
        states = self.tower.blocks(torch.cat([features.values, prompt], 1), start=INPUT - 1)
        return self.tower.embedding(states[:, : self.tower.length])
