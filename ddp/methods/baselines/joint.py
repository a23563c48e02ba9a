"""The upper bound: one training on every task's images, with all labels."""

from ddp.base.arrays import Arrays
from ddp.methods.baselines.config import JointConfig
from ddp.methods.baselines.trained import Trained
from ddp.methods.task import Learned, Task

TITLE = "Joint"
Config = JointConfig
ALL_AT_ONCE = True


class Method(Trained[JointConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        return self.train(earlier, task)
