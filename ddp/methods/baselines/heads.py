"""An attention-pooling head for each class, trained in its own task and frozen afterwards."""

import numpy as np

from ddp.base.arrays import Arrays
from ddp.methods.baselines.config import HeadsConfig
from ddp.methods.baselines.trained import Trained
from ddp.methods.task import Learned, Task

TITLE = "Separate heads"
Config = HeadsConfig


class Method(Trained[HeadsConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        own, losses = self.train({}, task)
        return Learned({name: np.concatenate([earlier[name], own[name]]) for name in own} if earlier else own, losses)
