"""The previous model labels the old classes in each new task's images, after KRT."""

from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.base.arrays import Arrays
from ddp.base.numbers import logit
from ddp.compute.optimizers import Tensors
from ddp.methods.baselines.config import PseudoConfig
from ddp.methods.baselines.network import logits, on_device
from ddp.methods.baselines.trained import Trained, cross_entropy
from ddp.methods.task import Learned, Task

TITLE = "Pseudo-labels"
Config = PseudoConfig


class Method(Trained[PseudoConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        previous = on_device(earlier, task.runtime.device)

        def old_loss(network: Tensors, tokens: Tokens, old: Tensor) -> Tensor:
            return cross_entropy(old, logits(previous, tokens) > logit(self.config.confidence))

        return self.train(earlier, task, old_loss)
