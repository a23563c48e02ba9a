"""Fine-tuning, with a few stored images of each class. They keep the labels of their own task only."""

import math

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Tokens
from ddp.base.arrays import Arrays
from ddp.compute.batches import map_rows
from ddp.compute.parameters import Tensors
from ddp.compute.runtime import Runtime
from ddp.methods.baselines.config import ReplayConfig
from ddp.methods.baselines.trained import OldLoss, Trained, compute_logits, cross_entropy
from ddp.methods.task import Learned, Scorer, Task

TITLE = "Replay"
Config = ReplayConfig

STORED = ("stored.tokens", "stored.labels")
NEVER_GIVEN = -2  # the label of another task's class


def _without_images(state: Arrays) -> Arrays:
    return {name: array for name, array in state.items() if name not in STORED}


class Method(Trained[ReplayConfig]):
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        random = np.random.default_rng([self.config.seed, len(task.earlier)])
        tokens, labels = self._choose_images(task, random)
        if not earlier:
            return Learned(self.train({}, task).state | dict(zip(STORED, (tokens, labels), strict=True)))
        old_tokens, old_labels = (earlier[name] for name in STORED)
        new_labels = np.pad(labels, ((0, 0), (old_labels.shape[1], 0)), constant_values=NEVER_GIVEN)
        old_labels = np.pad(old_labels, ((0, 0), (0, len(task.classes))), constant_values=NEVER_GIVEN)
        old_loss = self._old_loss(old_tokens, old_labels, task.runtime, random)
        learned = self.train(_without_images(earlier), task, old_loss)
        stored = np.concatenate([old_tokens, tokens]), np.concatenate([old_labels, new_labels])
        return Learned(learned.state | dict(zip(STORED, stored, strict=True)))

    def _choose_images(self, task: Task, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The tokens and the labels of some positives of each class, at random."""
        picks = [random.permutation(np.flatnonzero(own == 1))[: self.config.per_class] for own in task.labels.T]
        chosen = np.unique(np.concatenate(picks))
        images = task.images.each()[0]
        shape = 1 + math.prod(images.encoder.grid), self.width
        rows = [task.rows[index] for index in chosen]
        tokens = map_rows(lambda features: features.tokens.every, images, rows, shape, task.runtime, "storing")
        return tokens.astype(np.float16), task.labels[chosen]

    def _old_loss(
        self, stored: np.ndarray, labels: np.ndarray, runtime: Runtime, random: np.random.Generator
    ) -> OldLoss:
        config = self.config
        weights = np.where(labels == NEVER_GIVEN, config.absent, labels >= 0).astype(np.float32)
        parts = [torch.tensor(part, device=runtime.device) for part in (stored, labels == 1, weights)]

        def old_loss(network: Tensors, tokens: Tokens, old: Tensor) -> Tensor:
            rows = list(runtime.share(random.integers(len(stored), size=config.batch).tolist()))
            every, present, weight = (part[rows] for part in parts)
            replayed = cross_entropy(compute_logits(network, Tokens(every.float(), tokens.grid)), present, weight)
            return replayed + config.absent * cross_entropy(old, torch.zeros_like(old))

        return old_loss

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        return super().scorer(_without_images(state), runtime)
