"""The optimiser and schedule that every learner and DPC share, on the project's one training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ddp.backbone.towers import ImageTower
from ddp.compute.batches import Epochs, sweep
from ddp.compute.loop import anneal, differentiate, run_training
from ddp.compute.parameters import Sgd, Tensors
from ddp.compute.runtime import Runtime
from ddp.data.dataset import Examples
from ddp.features.crops import crop_and_flip, crop_square
from ddp.features.images import Pixels
from ddp.methods.dpc.config import Schedule
from ddp.methods.dpc.learners import build_prompts, clone
from ddp.methods.dpc.model import measure_projector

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


def open_pixels(examples: Examples, size: int) -> Pixels:
    return Pixels([Path(path) for path, _ in examples], size, crop_and_flip, crop_square)


def compute_rate(schedule: Schedule, epoch: int) -> float:
    """`epoch` counts from 1."""
    return WARM_UP_RATE if epoch == 1 else anneal(schedule.lr, (epoch - 2) / schedule.epochs)


def weigh_epochs(epochs: int, mean: float, spread: float) -> list[float]:
    return torch.softmax(-((torch.arange(1, epochs + 1).double() - mean) ** 2) / (2 * spread**2), 0).tolist()


def fit(
    start: Tensors,
    loss: Loss,
    source: Pixels,
    run: Run,
    aggregation: tuple[float, float] | None = None,
    boosts: dict[str, tuple[float, float]] | None = None,
) -> Trained:
    """Train a copy of `start`. `boosts` gives some tensors a factor on the rate and a weight decay of their own."""
    schedule = run.schedule
    runtime = run.runtime
    values = {
        name: value.requires_grad_() for name, value in clone(start, runtime.device).items() if ".running_" not in name
    }
    optimizer = Sgd(values, dict.fromkeys(values, (1, DECAY)) | (boosts or {}))
    average = {name: torch.zeros_like(value) for name, value in values.items()} if aggregation else {}
    # The average joins the optimiser's state, which a checkpoint keeps.
    optimizer.state |= {f"average.{name}": value for name, value in average.items()}
    rows = range(len(source.paths))
    epochs = Epochs(source, rows, schedule.epochs, schedule.batch_size, [run.seed], augment=True, drop_last=True)
    weights = weigh_epochs(schedule.epochs, *aggregation) if aggregation else []

    def compute_gradients(rows: Tensor, pixels: Tensor, step: int) -> tuple[Tensor, Tensors]:
        return differentiate(loss(build_prompts(values), rows, pixels, step), values)

    def anneal_at(step: int) -> float:
        return compute_rate(schedule, step // epochs.steps + 1)

    def aggregate(epoch: int) -> None:
        for name, value in average.items():
            value.add_(values[name].detach(), alpha=weights[epoch])

    losses = run_training(run.name, optimizer, epochs, compute_gradients, anneal_at, runtime, run.checkpoint, aggregate)
    return clone(average or values, runtime.device), losses


def add_statistics(parameters: Tensors, tower: ImageTower, examples: Examples, runtime: Runtime) -> Tensors:
    """A trained projector needs them. They are measured on the images that trained it, without augmentation."""
    batches = sweep(open_pixels(examples, tower.size), range(len(examples)), runtime, "statistics")
    return parameters | measure_projector(tower, (pixels for _, pixels in batches), build_prompts(parameters))
