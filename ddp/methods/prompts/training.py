"""Learning one task: its classes' prompts, from its images and its labels alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ddp import extensions
from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.base.settings import Settings
from ddp.compute.batches import shuffled
from ddp.compute.graphs import Graphed
from ddp.compute.loop import Loop
from ddp.compute.optimizers import Adam, Tensors
from ddp.features.encoder import Features
from ddp.methods.prompts import start
from ddp.methods.prompts.augment import augment
from ddp.methods.prompts.chunks import operations
from ddp.methods.prompts.config import PromptsConfig, TrainConfig
from ddp.methods.prompts.objective import LOSS_SCALE, Objective
from ddp.methods.prompts.placement import Placement
from ddp.methods.prompts.text import ClassTexts, VectorOrigin, vector_origin
from ddp.methods.task import Learned, Task


def rate(train: TrainConfig, task: int, progress: float) -> float:
    peak = train.lr if task == 1 else train.later_lr
    return peak * (1 + math.cos(math.pi * progress)) / 2 if train.schedule == "cosine" else peak


def count_steps(train: TrainConfig, images: int) -> tuple[int, int]:
    """The epochs of a task, and the steps in each. A task that fills no batch still takes one step an epoch."""
    batches = images / train.batch_size
    steps = max(1, math.floor(batches)) if train.drop_last else math.ceil(batches)
    return max(train.epochs, math.ceil(train.min_steps / steps)), steps


class Prompts:
    """DDP's learner. Its state is a bank's arrays, and its losses are the mean for a pair of an image and a class."""

    def __init__(
        self, backbone: Backbone, config: PromptsConfig, train: TrainConfig, loss_config: Settings | None = None
    ) -> None:
        self.backbone = backbone
        self.config = config
        self.train = train
        self.origin = vector_origin(config, train, backbone.spec)
        self.loss = partial(extensions.load("losses", train.loss).loss, config=loss_config)

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        texts = self._texts(task.classes)
        kept = {name: array for name, array in earlier.items() if name != "steps"}
        earlier_steps = int(earlier.get("steps", 0)) if self.train.one_optimizer else 0
        parameters = self.starting_point(kept, task)
        losses = self._fit(parameters, texts, task, earlier_steps) if parameters else []

        if self.config.sharing == "global":  # the one prompt has moved, and with it every t± that comes from text
            kept = {} if texts else {name: array for name, array in earlier.items() if name == "vectors"}
            texts = self._texts([name for classes in (*task.earlier, task.classes) for name in classes])
        if texts:
            parameters = parameters | {"vectors": texts.constants(parameters.get("text"))}
        arrays = {name: value.numpy(force=True) for name, value in parameters.items()}
        arrays |= {name: np.concatenate([old, arrays[name]]) for name, old in kept.items()}
        if self.train.one_optimizer:
            arrays["steps"] = np.array(earlier_steps + math.prod(count_steps(self.train, len(task.rows))))
        return Learned(arrays, losses)

    def _texts(self, classes: list[str]) -> ClassTexts | None:
        return ClassTexts(self.backbone.exact_text, classes, self.config) if self.origin.reads_text else None

    def starting_point(self, earlier: Arrays, task: Task) -> Tensors:
        config = self.config
        placement = Placement(task.images.encoder, config)
        random = np.random.default_rng([self.train.seed, len(task.earlier) + 1])
        owners = len(task.classes) if config.sharing == "class" else 1
        values = {}
        if self.origin is VectorOrigin.PROTOTYPE_VECTORS:
            assert task.start is not None
            values["vectors"] = torch.tensor(task.start)[:, config.polarities]
        elif self.origin is VectorOrigin.RANDOM_VECTORS:
            values["vectors"] = start.class_vectors(placement, len(task.classes), random)
        if config.sharing == "global" and task.earlier:
            values |= {name: torch.tensor(array) for name, array in earlier.items() if name != "vectors"}
        else:
            if self.origin is VectorOrigin.TEXT_PROMPTS:
                values["text"] = start.text_prompts(self.backbone.exact_text, config, owners, random)
            if config.visual:
                from_mean = config.visual_init == "mean" or (
                    config.visual_init == "auto" and not self.origin.reads_text
                )
                mean = start.mean_patches(placement, task) if from_mean else None
                values["visual"] = start.visual_prompts(placement, owners, mean, random)
        return {name: value.to(task.runtime.device, copy=True).contiguous() for name, value in values.items()}

    def _fit(self, parameters: Tensors, texts: ClassTexts | None, task: Task, earlier_steps: int) -> list[float]:
        train = self.train
        placement = Placement(task.images.encoder, self.config)
        runtime = task.runtime
        number = len(task.earlier) + 1
        epochs, steps = count_steps(train, len(task.rows))
        images_an_epoch = min(len(task.rows), steps * train.batch_size)
        work = 2 * operations(placement, images_an_epoch * epochs, len(parameters.get("visual", ())))
        compile = runtime.compiles(work)
        graph = runtime.device.type == "cuda"

        pair_loss = partial(self.loss, classes_seen=sum(map(len, task.earlier)) + len(task.classes))
        objective: Callable[[Tensor, Tensor], tuple[Tensor, Tensors]]
        objective = Objective(placement, texts, parameters, pair_loss, runtime, compile)
        if graph:
            objective = Graphed(objective)
        images = replace(task.images.each()[0], augment=augment).tuned(compile, graph)
        labels = task.labels_by_row()

        def batches(first: int) -> Iterator[tuple[Tensor, Features]]:
            seed = [train.seed, number]
            remaining = range(first, epochs)
            drops_last = images_an_epoch < len(task.rows)
            order = shuffled(task.rows, train.batch_size, seed, remaining, train.augment, runtime, drops_last)
            return images.load(order, runtime)

        def gradients(batch: tuple[Tensor, Features]) -> tuple[Tensor, Tensors]:
            rows, features = batch
            return objective(features.values, labels[rows])

        loop = Loop(
            name=f"task {number}",
            optimizer=Adam(parameters, earlier_steps),
            epochs=epochs,
            steps=steps,
            batches=batches,
            gradients=gradients,
            rate=lambda step: rate(train, number, step / (epochs * steps)),
        )
        pairs_an_epoch = images_an_epoch * len(task.classes)
        return [loss * steps / (LOSS_SCALE * pairs_an_epoch) for loss in loop.run(runtime, task.checkpoint)]
