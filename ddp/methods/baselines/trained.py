"""What the baselines that learn by gradients have in common. Each adds its own treatment of the old classes."""

import math
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.base.numbers import logit
from ddp.compute.batches import shuffled
from ddp.compute.loop import Loop
from ddp.compute.optimizers import Adam, Tensors
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Features
from ddp.methods.baselines.config import TrainedConfig
from ddp.methods.baselines.network import grown, logits, on_device
from ddp.methods.task import Learned, Scorer, Task

BATCH = 32
Config = TypeVar("Config", bound=TrainedConfig)
OldLoss = Callable[[Tensors, Tokens, Tensor], Tensor]
"""From the network, a batch and its logits of the old classes to a loss, summed over the batch."""


def cross_entropy(found: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    return F.binary_cross_entropy_with_logits(found, targets.float(), weights, reduction="sum")


class Trained(Generic[Config]):
    def __init__(self, config: Config, backbone: Backbone) -> None:
        self.config = config
        self.width = backbone.image.output_width

    def train(self, earlier: Arrays, task: Task, old_loss: OldLoss | None = None) -> Learned:
        """Adam with a cosine schedule, from the earlier network with the task's classes added."""
        config = self.config
        runtime = task.runtime
        start = grown(earlier, len(task.classes), self.width, config.pooling, config.seed)
        network = {name: value.requires_grad_() for name, value in on_device(start, runtime.device).items()}
        labels = task.labels_by_row()
        steps = math.ceil(len(task.rows) / BATCH)

        def batches(epoch: int) -> Iterator[tuple[Tensor, Features]]:
            seed = [config.seed, len(task.earlier)]
            order = shuffled(task.rows, BATCH, seed, range(epoch, config.epochs), False, runtime)
            return task.images.each()[0].load(order, runtime)

        def gradients(batch: tuple[Tensor, Features]) -> tuple[Tensor, Tensors]:
            rows, features = batch
            old, new = logits(network, features.tokens).tensor_split([-len(task.classes)], 1)
            loss = cross_entropy(new, labels[rows] == 1, (labels[rows] >= 0).float())
            if earlier and old_loss:
                loss = loss + old_loss(network, features.tokens, old)
            found = torch.autograd.grad(loss / BATCH, list(network.values()))
            return loss.detach() / BATCH, dict(zip(network, found, strict=True))

        def rate(step: int) -> float:
            return config.lr * (1 + math.cos(math.pi * step / (config.epochs * steps))) / 2

        loop = Loop(f"task {len(task.earlier) + 1}", Adam(network), config.epochs, steps, batches, gradients, rate)
        losses = loop.run(runtime)
        return Learned({name: value.numpy(force=True) for name, value in network.items()}, losses)

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        network = on_device(state, runtime.device)
        threshold = logit(self.config.threshold)
        return lambda features: logits(network, features.tokens) - threshold
