"""What the methods that train inside the backbone share: a linear head, its loss, and the training.

Parameters are named tensors. One whose name starts with `task.` gains rows in each task, and its earlier rows stay
frozen. Any other is made in the first task, and goes on training in every later one.
B counts images and T the tasks so far. W is the tower's width, and E that of its output.
"""

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.compute.batches import Epochs
from ddp.compute.loop import anneal, differentiate, require_gradients, run_training
from ddp.compute.parameters import Adam, Tensors, draw_normal, to_device
from ddp.compute.runtime import BYTES_A_VALUE, Runtime
from ddp.features.encoder import Features
from ddp.methods.rivals.config import PromptedConfig
from ddp.methods.task import Learned, Scorer, Task

Config = TypeVar("Config", bound=PromptedConfig)
PREFIXED_BLOCKS = 5


def draw_uniform(random: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(random.uniform(-1, 1, shape)).float()


def compute_rate(config: PromptedConfig, epoch: int) -> float:
    progress = epoch / config.epochs
    if config.schedule == "quarter_cosine":
        return config.lr * math.cos(math.pi / 2 * progress)
    return anneal(config.lr, progress) if config.schedule == "cosine" else config.lr


def _join(earlier: Tensors, trained: Tensors) -> Tensors:
    growing = [name for name in earlier if name.startswith("task.")]
    return trained | {name: torch.cat([earlier[name], trained[name]]) for name in growing}


class Prompted(ABC, Generic[Config]):
    def __init__(self, config: Config, backbone: Backbone) -> None:
        self.config = config
        self.tower = backbone.image
        self.prefixed_blocks = min(PREFIXED_BLOCKS, len(self.tower.blocks))

    @property
    def width(self) -> int:
        """Of the vectors that the head reads."""
        return self.tower.output_width

    @abstractmethod
    def start(self, earlier: Tensors, task: Task, random: np.random.Generator) -> Tensors:
        """Where the parameters start. Of those that grow, it gives the task's own rows."""

    @abstractmethod
    def encode(self, parameters: Tensors, features: Features, training: bool) -> Tensor:
        """What the head reads, [B, width]. Outside training it may be [B, T, width], for each task's own classes."""

    def penalise(self, parameters: Tensors, features: Features) -> Tensor | float:
        """What is added to each image's loss, [B]."""
        return 0

    def start_all(self, earlier: Tensors, task: Task) -> Tensors:
        """The parameters that the task trains, with its rows of the head."""
        random = np.random.default_rng([self.config.seed, len(task.earlier)])
        values = self.start(earlier, task, random)
        values |= {name: earlier[name] for name in values if name in earlier and not name.startswith("task.")}
        values["task.head"] = draw_normal(random, len(task.classes), self.width)
        values["task.bias"] = torch.zeros(len(task.classes))
        return {name: value.to(task.runtime.device, copy=True).contiguous() for name, value in values.items()}

    def compute_loss(self, earlier: Tensors, trained: Tensors, features: Features, labels: Tensor) -> Tensor:
        """Binary cross-entropy, as the mean over the task's own classes and the sum over the images."""
        parameters = _join(earlier, trained)
        logits = F.linear(self.encode(parameters, features, True), trained["task.head"], trained["task.bias"])
        is_known = (labels >= 0).float()
        losses = F.binary_cross_entropy_with_logits(logits, (labels == 1).float(), is_known, reduction="none")
        return (losses.mean(1) + self.penalise(parameters, features)).sum()

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        config = self.config
        runtime = task.runtime
        frozen = to_device(earlier, runtime.device)
        trained = {name: value.requires_grad_() for name, value in self.start_all(frozen, task).items()}
        optimizer = Adam(trained, clip=config.clip)
        labels = task.labels_by_row()
        seed = [config.seed, len(task.earlier)]
        epochs = Epochs(task.images.each()[0], task.rows, config.epochs, config.batch_size, seed, config.augment)
        image_bytes = self.tower.length * self.tower.width * len(self.tower.blocks) * BYTES_A_VALUE
        chunk_size = max(1, runtime.memory // image_bytes)

        def compute_gradients(rows: Tensor, features: Features, step: int) -> tuple[Tensor, Tensors]:
            """In chunks that fit the memory."""
            images = min(config.batch_size, len(task.rows) - step % epochs.steps * config.batch_size)
            total = torch.zeros((), device=runtime.device)
            gradients = {name: torch.zeros_like(value) for name, value in trained.items()}
            for first in range(0, len(rows), chunk_size):
                chunk = slice(first, first + chunk_size)
                loss = self.compute_loss(frozen, trained, features.select(chunk), labels[rows[chunk]])
                loss, parts = differentiate(loss / images, trained)
                total += loss
                gradients = {name: gradients[name] + parts[name] for name in trained}
            return total, gradients

        def check_gradients(epoch: int) -> None:
            require_gradients([name for name in trained if not optimizer.state[f"square.{name}"].any()])

        def anneal_at(step: int) -> float:
            return compute_rate(config, step // epochs.steps)

        losses = run_training(
            task.name, optimizer, epochs, compute_gradients, anneal_at, runtime, task.checkpoint, check_gradients
        )
        state = {name: value.numpy(force=True) for name, value in _join(frozen, trained).items()}
        counts = [*map(len, task.earlier), len(task.classes)]
        return Learned(state | {"owners": np.repeat(np.arange(len(counts)), counts)}, losses)

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        parameters = to_device(state, runtime.device)
        threshold = math.log(self.config.threshold / (1 - self.config.threshold))

        def score(features: Features) -> Tensor:
            vectors = self.encode(parameters, features, False)
            vectors = vectors[:, None] if vectors.ndim == 2 else vectors[:, parameters["owners"]]
            return (vectors * parameters["task.head"]).sum(-1) + parameters["task.bias"] - threshold

        return score
