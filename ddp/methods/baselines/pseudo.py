"""The previous model labels the old classes in each new task's images, after KRT."""

from scipy.special import logit
from torch import Tensor

from ddp.backbone.towers import Tokens
from ddp.base.arrays import Arrays
from ddp.compute.parameters import Tensors, to_device
from ddp.methods.baselines.config import PseudoConfig
from ddp.methods.baselines.trained import Trained, compute_logits, cross_entropy
from ddp.methods.task import Learned, Task

TITLE = "Pseudo-labels"
Config = PseudoConfig


class Method(Trained[PseudoConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        previous = to_device(earlier, task.runtime.device)

        def old_loss(network: Tensors, tokens: Tokens, old: Tensor) -> Tensor:
            return cross_entropy(old, compute_logits(previous, tokens) > logit(self.config.confidence))

        return self.train(earlier, task, old_loss)
