"""The lower bound: one network goes on training, and reads the old classes as absent."""

import torch

from ddp.base.arrays import Arrays
from ddp.methods.baselines.config import FinetuneConfig
from ddp.methods.baselines.trained import Trained, cross_entropy
from ddp.methods.task import Learned, Task

TITLE = "Fine-tuning"
Config = FinetuneConfig


class Method(Trained[FinetuneConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        return self.train(earlier, task, lambda network, tokens, old: cross_entropy(old, torch.zeros_like(old)))
