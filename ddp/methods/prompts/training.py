"""Learning one task: its classes' prompts, from its images and its labels alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ddp import extensions
from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.base.settings import Settings
from ddp.compute.acceleration import Graphed
from ddp.compute.batches import Epochs, count_batches
from ddp.compute.loop import anneal, run_training
from ddp.compute.parameters import Adam, Tensors
from ddp.methods.prompts import start
from ddp.methods.prompts.ablations import VectorOrigin, choose_vector_origin, prepare_texts
from ddp.methods.prompts.augment import augment
from ddp.methods.prompts.chunks import count_operations
from ddp.methods.prompts.objective import Objective
from ddp.methods.prompts.placement import Placement
from ddp.methods.task import Learned, Task
from ddp.paper.loss import LOSS_SCALE
from ddp.paper.prompts import ClassTexts
from ddp.sections import PromptsConfig, TrainConfig


def compute_rate(train: TrainConfig, task: int, progress: float) -> float:
    peak = train.lr if task == 1 else train.later_lr
    return anneal(peak, progress) if train.schedule == "cosine" else peak


def count_steps(train: TrainConfig, images: int) -> tuple[int, int]:
    """The epochs of a task, and the steps in each."""
    steps = count_batches(images, train.batch_size, train.drop_last)
    return max(train.epochs, math.ceil(train.min_steps / steps)), steps


class Prompts:
    """DDP's learner. Its state is a bank's arrays, and its losses are the mean for a pair of an image and a class."""

    def __init__(
        self, backbone: Backbone, config: PromptsConfig, train: TrainConfig, loss_config: Settings | None = None
    ) -> None:
        self.backbone = backbone
        self.config = config
        self.train = train
        self.origin = choose_vector_origin(config, train, backbone.spec)
        self.loss = partial(extensions.load("losses", train.loss).loss, config=loss_config)

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        texts = self._texts(task.classes)
        kept = {name: array for name, array in earlier.items() if name != "steps"}
        earlier_steps = int(earlier.get("steps", 0)) if self.train.one_optimizer else 0
        parameters = self.draw_start(kept, task)
        losses = self._fit(parameters, texts, task, earlier_steps) if parameters else []

        if self.config.sharing == "global":  # the one prompt has moved, and with it every t± that comes from text
            kept = {} if texts else {name: array for name, array in earlier.items() if name == "vectors"}
            texts = self._texts([name for classes in (*task.earlier, task.classes) for name in classes])
        if texts:
            parameters = parameters | {"vectors": texts.encode_each(parameters.get("text"))}
        arrays = {name: value.numpy(force=True) for name, value in parameters.items()}
        arrays |= {name: np.concatenate([old, arrays[name]]) for name, old in kept.items()}
        if self.train.one_optimizer:
            arrays["steps"] = np.array(earlier_steps + math.prod(count_steps(self.train, len(task.rows))))
        return Learned(arrays, losses)

    def _texts(self, classes: list[str]) -> ClassTexts | None:
        return prepare_texts(self.backbone.exact_text, classes, self.config) if self.origin.reads_text else None

    def draw_start(self, earlier: Arrays, task: Task) -> Tensors:
        config = self.config
        placement = Placement(task.images.encoder, config)
        random = np.random.default_rng([self.train.seed, len(task.earlier) + 1])
        owners = len(task.classes) if config.sharing == "class" else 1
        values = {}
        if self.origin is VectorOrigin.PROTOTYPE_VECTORS:
            assert task.start is not None
            values["vectors"] = torch.tensor(task.start)[:, config.polarities]
        elif self.origin is VectorOrigin.RANDOM_VECTORS:
            values["vectors"] = start.draw_class_vectors(placement, len(task.classes), random)
        if config.sharing == "global" and task.earlier:
            values |= {name: torch.tensor(array) for name, array in earlier.items() if name != "vectors"}
        else:
            if self.origin is VectorOrigin.TEXT_PROMPTS:
                values["text"] = start.draw_text_prompts(self.backbone.exact_text, config, owners, random)
            if config.visual:
                is_auto = config.visual_init == "auto"
                from_mean = not self.origin.reads_text if is_auto else config.visual_init == "mean"
                mean = start.average_patches(placement, task) if from_mean else None
                values["visual"] = start.draw_visual_prompts(placement, owners, mean, random)
        return {name: value.to(task.runtime.device, copy=True).contiguous() for name, value in values.items()}

    def _fit(self, parameters: Tensors, texts: ClassTexts | None, task: Task, earlier_steps: int) -> list[float]:
        train = self.train
        placement = Placement(task.images.encoder, self.config)
        runtime = task.runtime
        number = len(task.earlier) + 1
        epochs, steps = count_steps(train, len(task.rows))
        images_an_epoch = min(len(task.rows), steps * train.batch_size)
        work = 2 * count_operations(placement, images_an_epoch * epochs, len(parameters.get("visual", ())))
        compile = runtime.compiles(work)
        graph = runtime.device.type == "cuda"

        pair_loss = partial(self.loss, classes_seen=sum(map(len, task.earlier)) + len(task.classes))
        objective: Callable[[Tensor, Tensor], tuple[Tensor, Tensors]]
        objective = Objective(placement, texts, parameters, pair_loss, runtime, compile)
        if graph:
            objective = Graphed(objective)
        images = replace(task.images.each()[0], augment=augment, compile=compile, graph=graph)
        labels = task.labels_by_row()

        return run_training(
            task.name,
            Adam(parameters, earlier_steps),
            Epochs(images, task.rows, epochs, train.batch_size, [train.seed, number], train.augment, train.drop_last),
            lambda rows, features, step: objective(features.values, labels[rows]),
            lambda step: compute_rate(train, number, step / (epochs * steps)),
            runtime,
            task.checkpoint,
            loss_factor=steps / (LOSS_SCALE * images_an_epoch * len(task.classes)),
        )
