"""What the baselines that learn by gradients share: attention pooling with a linear head, and its training.

The weights are named arrays. Each baseline adds its own treatment of the old classes.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import logit
from torch import Tensor

from ddp.backbone.towers import Backbone, Tokens
from ddp.base.arrays import Arrays
from ddp.compute.batches import Epochs
from ddp.compute.loop import anneal, differentiate, run_training
from ddp.compute.parameters import Adam, Tensors, to_device
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Features
from ddp.methods.baselines.config import Pooling, TrainedConfig
from ddp.methods.task import Learned, Scorer, Task

QUERIES = 16
SUMMARY_WEIGHT = 0.3  # beside a class's own pooling
PRIOR = -3.0  # a new class's logit
BATCH = 32
Config = TypeVar("Config", bound=TrainedConfig)
OldLoss = Callable[[Tensors, Tokens, Tensor], Tensor]
"""From the network, a batch and its logits of the old classes to a loss, summed over the batch."""


def grow(earlier: Arrays, classes: int, width: int, pooling: Pooling, seed: int) -> Arrays:
    """With rows for so many more classes."""
    if pooling == "class":
        shared = {}
        shapes = {"class.patch": (width,), "class.summary": (width,), "class.bias": ()}
    else:
        shared = {"queries": np.random.default_rng(seed).normal(0, 0.5 * width**-0.5, (QUERIES, width)).astype("f4")}
        shapes = {"class.head": ((1 + QUERIES) * width,), "class.bias": ()}
    rows = {name: np.zeros((classes, *shape), np.float32) for name, shape in shapes.items()}
    if not earlier:
        return shared | rows
    return earlier | {name: np.concatenate([earlier[name], new]) for name, new in rows.items()}


def compute_logits(network: Tensors, tokens: Tokens) -> Tensor:
    """[B, classes]"""
    scale = tokens.every.shape[-1] ** 0.5  # which gives unit vectors values of about 1
    if "queries" in network:
        attention = (scale * (tokens.patches @ network["queries"].T)).softmax(1)
        pooled = (attention.mT @ tokens.patches).flatten(1) / QUERIES**0.5
        evidence = scale * torch.cat([tokens.summary, pooled], 1) @ network["class.head"].T
    else:
        answers = scale * (tokens.patches @ network["class.patch"].T)
        whole = scale * (tokens.summary @ network["class.summary"].T)
        evidence = (answers.softmax(1) * answers).sum(1) + SUMMARY_WEIGHT * whole
    return evidence + network["class.bias"] + PRIOR


def cross_entropy(found: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    return F.binary_cross_entropy_with_logits(found, targets.float(), weights, reduction="sum")


class Trained(Generic[Config]):
    def __init__(self, config: Config, backbone: Backbone) -> None:
        self.config = config
        self.width = backbone.image.output_width

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        return self.train(earlier, task)

    def train(self, earlier: Arrays, task: Task, old_loss: OldLoss | None = None) -> Learned:
        """Adam with a cosine schedule, from the earlier network with the task's classes added."""
        config = self.config
        runtime = task.runtime
        start = grow(earlier, len(task.classes), self.width, config.pooling, config.seed)
        network = {name: value.requires_grad_() for name, value in to_device(start, runtime.device).items()}
        labels = task.labels_by_row()
        number = len(task.earlier)
        epochs = Epochs(task.images.each()[0], task.rows, config.epochs, BATCH, [config.seed, number])

        def compute_gradients(rows: Tensor, features: Features, step: int) -> tuple[Tensor, Tensors]:
            old, new = compute_logits(network, features.tokens).tensor_split([-len(task.classes)], 1)
            loss = cross_entropy(new, labels[rows] == 1, (labels[rows] >= 0).float())
            if earlier and old_loss:
                loss = loss + old_loss(network, features.tokens, old)
            return differentiate(loss / BATCH, network)

        def compute_rate(step: int) -> float:
            return anneal(config.lr, step / (epochs.count * epochs.steps))

        losses = run_training(
            task.name,
            Adam(network),
            epochs,
            compute_gradients,
            compute_rate,
            runtime,
            loss_factor=1 / len(task.classes),
        )
        return Learned({name: value.numpy(force=True) for name, value in network.items()}, losses)

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        network = to_device(state, runtime.device)
        threshold = logit(self.config.threshold)
        return lambda features: compute_logits(network, features.tokens) - threshold
