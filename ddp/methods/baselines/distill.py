"""The old classes' outputs are held to the previous model's, after Learning without Forgetting."""

from torch import Tensor

from ddp.backbone.towers import Tokens
from ddp.base.arrays import Arrays
from ddp.compute.parameters import Tensors, to_device
from ddp.methods.baselines.config import DistillConfig
from ddp.methods.baselines.trained import Trained, compute_logits, cross_entropy
from ddp.methods.task import Learned, Task

TITLE = "Distillation"
Config = DistillConfig


class Method(Trained[DistillConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        previous = to_device(earlier, task.runtime.device)
        temperature = self.config.temperature

        def old_loss(network: Tensors, tokens: Tokens, old: Tensor) -> Tensor:
            targets = (compute_logits(previous, tokens) / temperature).sigmoid()
            return self.config.weight * temperature**2 * cross_entropy(old / temperature, targets)

        return self.train(earlier, task, old_loss)
