"""Learning one task: its classes' prompts, from its images and its labels alone."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone, TextTower
from ddp.compute.batches import TaskData, load, shuffled
from ddp.compute.graphs import Graphed
from ddp.compute.loop import Loop
from ddp.compute.optimizers import Adam, Tensors
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.features.encoder import Encoder
from ddp.methods.prompts import start
from ddp.methods.prompts.augment import rand_augment
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.chunks import operations
from ddp.methods.prompts.config import TrainConfig
from ddp.methods.prompts.objective import LOSS_SCALE, Objective, focus_of
from ddp.methods.prompts.text import ClassTexts, polarities, text_tower


def learn_task(
    backbone: Backbone,
    bank: Bank,
    task: TaskData,
    config: Config,
    runtime: Runtime,
    checkpoint: Path | None = None,
    guess: Tensor | None = None,
) -> tuple[Bank, list[float]]:
    """The bank with the task's prompts added, and each epoch's mean loss for a pair of an image and a class.

    `guess` [classes, 2, E] is where class vectors start under `train.start=prototype`.
    """
    prompts, train, number = config.prompts, config.train, len(bank.tasks) + 1
    encoder, tower = Encoder(backbone.image, prompts, train.augment), text_tower(backbone, config)
    texts = ClassTexts(tower, task.classes, prompts) if tower else None
    parameters = starting_point(encoder, tower, bank, task, train, runtime, guess)
    losses: list[float] = []
    if parameters:
        steps = math.ceil(len(task.rows) / train.batch_size)
        train = train.updated({"epochs": max(train.epochs, math.ceil(train.min_steps / steps))})
        work = 2 * operations(encoder, len(task.rows) * train.epochs, len(parameters.get("visual", ())))
        focus = focus_of(train.loss, len(bank.classes) + len(task.classes))
        objective: Callable[[Tensor, Tensor], tuple[Tensor, Tensors]]
        objective = Objective(encoder, texts, parameters, focus, runtime, runtime.compiles(work))
        objective = Graphed(objective) if runtime.device.type == "cuda" else objective
        labels = task.labels_by_row(runtime.device)
        if train.augment:
            rand_augment()  # imported once here, and not in each forked worker
        loop = Loop(
            name=f"task {number}",
            optimizer=Adam(parameters),
            epochs=train.epochs,
            steps=steps,
            batches=lambda first: load(
                task.source,
                shuffled(
                    task.rows,
                    train.batch_size,
                    [train.seed, number],
                    range(first, train.epochs),
                    train.augment,
                    runtime,
                ),
                runtime,
            ),
            gradients=lambda batch: objective(batch[1], labels[batch[0]]),
            rate=lambda step: rate(train, number, step / (train.epochs * steps)),
        )
        losses = [loss * steps / (LOSS_SCALE * task.labels.size) for loss in loop.run(runtime, checkpoint)]

    learned, kept = dict(parameters), dict(bank.arrays)
    if prompts.sharing == "global":  # the one prompt has moved, and with it every class's t±
        kept = {} if tower else {name: array for name, array in kept.items() if name == "vectors"}
        texts = ClassTexts(tower, bank.classes + task.classes, prompts) if tower else None
    if texts:
        learned["vectors"] = texts.constants(parameters.get("text"))
    arrays = {name: value.numpy(force=True) for name, value in learned.items()}
    arrays |= {name: np.concatenate([old, arrays[name]]) for name, old in kept.items()}
    return Bank([*bank.tasks, task.classes], arrays, prompts.sharing), losses


def starting_point(
    encoder: Encoder,
    tower: TextTower | None,
    bank: Bank,
    task: TaskData,
    train: TrainConfig,
    runtime: Runtime,
    guess: Tensor | None,
) -> Tensors:
    config, random = encoder.config, np.random.default_rng([train.seed, len(bank.tasks) + 1])
    owners = len(task.classes) if config.sharing == "class" else 1
    values = {}
    if not tower and train.start == "prototype":
        assert guess is not None
        values["vectors"] = guess[:, polarities(config)]
    elif not tower:
        values["vectors"] = start.class_vectors(encoder, len(task.classes), random)
    if config.sharing == "global" and bank.tasks:
        values |= {name: torch.tensor(array) for name, array in bank.arrays.items() if name != "vectors"}
    else:
        if tower and config.text:
            values["text"] = start.text_prompts(tower, config, owners, random)
        if config.visual:
            from_mean = config.visual_init == "mean" or (config.visual_init == "auto" and not tower)
            mean = start.mean_patches(encoder, task.source, task.rows, runtime) if from_mean else None
            values["visual"] = start.visual_prompts(encoder, owners, mean, random)
    return {name: value.to(runtime.device, copy=True).contiguous() for name, value in values.items()}


def rate(train: TrainConfig, task: int, progress: float) -> float:
    peak = train.lr if task == 1 else train.later_lr
    return peak * (1 + math.cos(math.pi * progress)) / 2 if train.schedule == "cosine" else peak
