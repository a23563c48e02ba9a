"""The optimiser and schedule that every learner and DPC share, on the project's one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ddp.compute.batches import shuffled
from ddp.compute.loop import Loop
from ddp.compute.optimizers import Sgd, Tensors
from ddp.compute.runtime import Runtime
from ddp.features.pixels import Pixels
from ddp.methods.dpc.kinds import Schedule
from ddp.methods.dpc.learners import cloned, prompts_of

WARM_UP_RATE = 1e-5
DECAY = 5e-4

Loss = Callable[[Tensors, Tensor, Tensor, int], Tensor]
"""From the prompts, a batch's rows and pixels, and the step's number."""
Trained = tuple[Tensors, list[float]]
"""The parameters, and each epoch's mean loss."""


@dataclass(frozen=True)
class Run:
    name: str
    schedule: Schedule
    seed: int
    runtime: Runtime
    checkpoint: Path | None = None


def rate(schedule: Schedule, epoch: int) -> float:
    """`epoch` counts from 1."""
    return WARM_UP_RATE if epoch == 1 else schedule.lr * (1 + math.cos(math.pi * (epoch - 2) / schedule.epochs)) / 2


def gaussian_weights(epochs: int, mean: float, spread: float) -> list[float]:
    return torch.softmax(-((torch.arange(1, epochs + 1).double() - mean) ** 2) / (2 * spread**2), 0).tolist()


def fit(
    start: Tensors,
    loss: Loss,
    source: Pixels,
    images: int,
    run: Run,
    aggregation: tuple[float, float] | None = None,
    boosts: dict[str, tuple[float, float]] | None = None,
) -> Trained:
    """Train a copy of `start`. `boosts` gives some tensors a factor on the rate and a weight decay of their own."""
    schedule = run.schedule
    runtime = run.runtime
    values = cloned(start, runtime.device)
    learned = {name: value.requires_grad_() for name, value in values.items() if ".running_" not in name}
    optimizer = Sgd(learned, dict.fromkeys(learned, (1, DECAY)) | (boosts or {}))
    average = {name: torch.zeros_like(value) for name, value in values.items()} if aggregation else {}
    # Whatever else changes during training joins the optimiser's state, which a checkpoint keeps.
    optimizer.state |= {name: values[name] for name in values.keys() - learned.keys()}
    optimizer.state |= {f"average.{name}": value for name, value in average.items()}
    size = min(schedule.batch_size, images)
    steps = images // size

    def gradients(batch: tuple[int, tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensors]:
        step, (rows, pixels) = batch
        value = loss(prompts_of(values), rows, pixels, step)
        return value.detach(), dict(zip(learned, torch.autograd.grad(value, list(learned.values())), strict=True))

    def aggregate(epoch: int) -> None:
        for name, value in average.items():
            value.add_(values[name].detach(), alpha=weights[epoch])

    def batches(first: int) -> enumerate[tuple[Tensor, Tensor]]:
        orders = shuffled(
            range(images), size, [run.seed], range(first, schedule.epochs), True, runtime, whole_only=True
        )
        return enumerate(source.load(orders, runtime), first * steps)

    weights = gaussian_weights(schedule.epochs, *aggregation) if aggregation else []
    loop = Loop(
        run.name,
        optimizer,
        schedule.epochs,
        steps,
        batches,
        gradients,
        lambda step: rate(schedule, step // steps + 1),
        aggregate,
    )
    losses = loop.run(runtime, run.checkpoint)
    return cloned(average or values, runtime.device), losses
