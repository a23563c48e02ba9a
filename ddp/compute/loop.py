"""The training loop: progress, a check of the loss, summing over processes, and resuming after a kill."""

import logging
import math
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor

from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.errors import DDPError, join_some
from ddp.compute.batches import Data, Epochs
from ddp.compute.parameters import Optimizer, Tensors
from ddp.compute.runtime import Runtime

log = logging.getLogger(__name__)
CHECK_EVERY = 100  # steps between looks at the loss, each of which waits for the device
SAVE_EVERY = 60.0  # seconds between checkpoints within an epoch


def anneal(rate: float, progress: float) -> float:
    """A cosine schedule, which falls from `rate` to 0 as `progress` goes from 0 to 1."""
    return rate * (1 + math.cos(math.pi * progress)) / 2


def differentiate(loss: Tensor, parameters: Tensors) -> tuple[Tensor, Tensors]:
    found = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
    gradients = dict(zip(parameters, found, strict=True))
    require_gradients([name for name, gradient in gradients.items() if gradient is None])
    return loss.detach(), gradients


def require_gradients(lacking: list[str]) -> None:
    if lacking:
        raise DDPError(
            f"No gradient reaches the parameter {join_some(lacking)}, so it would learn nothing. Check that the method "
            "uses it, in a block from its INPUT on, and that nothing detaches it."
        )


def run_training(
    name: str,
    optimizer: Optimizer,
    epochs: Epochs[Data],
    compute_gradients: Callable[[Tensor, Data, int], tuple[Tensor, Tensors]],
    compute_rate: Callable[[int], float],
    runtime: Runtime,
    checkpoint: Path | None = None,
    after_epoch: Callable[[int], None] = lambda epoch: None,
    loss_factor: float = 1,
) -> list[float]:
    """Train the optimiser's parameters in place, and return each epoch's mean loss a step, times `loss_factor`.

    Steps are counted from 0 over all epochs. `compute_gradients` takes a batch's rows, its data and the step, and gives
    this process's part of the loss and of its gradients.
    """

    def check(is_finite: Tensor, first_step: int = 0) -> None:
        if len(bad := (~is_finite).nonzero()):
            step = first_step + int(bad[0])
            where = f"step {step + 1} (epoch {step // steps + 1})"
            raise DDPError(f"The loss of {name} is not finite at {where}. Lower the learning rate.")

    steps = epochs.steps
    total = epochs.count * steps
    losses = torch.zeros(total, device=runtime.device)
    state = optimizer.parameters | optimizer.state | {"losses of the steps": losses}
    first_step = 0
    if checkpoint and checkpoint.exists():
        arrays, first_step = read_arrays(checkpoint)
        for key, value in state.items():
            value.detach().copy_(torch.from_numpy(arrays[key]))
        log.info("Resuming %s after step %d of %d.", name, first_step, total)
    runtime.wait()
    started = saved = time.monotonic()
    batches = epochs.images.load(epochs.shuffle(first_step, runtime), runtime)
    with runtime.progress(None, name, total, initial=first_step, unit="step") as bar:
        for step in range(first_step, total):
            loss, gradients = compute_gradients(*next(batches), step)
            for part in (loss, *gradients.values()):
                runtime.total(part)
            optimizer.step(gradients, compute_rate(step))
            losses[step] = loss_factor * loss
            bar.update()

            epoch, index = divmod(step, steps)
            ends_epoch = index + 1 == steps
            if ends_epoch or (index + 1) % CHECK_EVERY == 0:
                check(losses.isfinite())
                mean = losses[epoch * steps : step + 1].mean().item()
                runtime.watch(name, step + 1, mean)
            if ends_epoch:
                bar.set_postfix(loss=f"{mean:.4f}", refresh=False)
                if bar.disable and runtime.leads:  # the log is no terminal
                    pace = (time.monotonic() - started) / (step + 1 - first_step)
                    left = timedelta(seconds=round(pace * (total - step - 1)))
                    log.info("%s: epoch %d of %d, loss %.4f, %s left", name, epoch + 1, epochs.count, mean, left)
                after_epoch(epoch)
            if checkpoint and runtime.leads and (ends_epoch or time.monotonic() - saved > SAVE_EVERY):
                write_arrays(checkpoint, {key: value.numpy(force=True) for key, value in state.items()}, step + 1)
                saved = time.monotonic()
    for value in optimizer.parameters.values():
        check(value.isfinite().all()[None], total - 1)
    return losses.view(epochs.count, steps).mean(1).tolist()
