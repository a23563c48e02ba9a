"""The training loop: progress, a check of the loss, summing over processes, and resuming after a kill."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor

from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.errors import DDPError
from ddp.compute.optimizers import Optimizer, Tensors
from ddp.compute.runtime import Runtime

log = logging.getLogger(__name__)

Step = TypeVar("Step")
CHECK_EVERY = 100  # steps between looks at the loss, each of which waits for the device


@dataclass(frozen=True)
class Loop(Generic[Step]):
    name: str
    optimizer: Optimizer
    epochs: int
    steps: int  # in an epoch
    batches: Callable[[int], Iterator[Step]]  # all batches from the given epoch on, counted from 0
    gradients: Callable[[Step], tuple[Tensor, Tensors]]  # this process's part of the loss and of its gradients
    rate: Callable[[int], float]  # at a step, counted from 0 over all epochs
    after_epoch: Callable[[int], None] = lambda epoch: None

    def run(self, runtime: Runtime, checkpoint: Path | None = None) -> list[float]:
        """Train the optimiser's parameters in place, and return each epoch's mean loss a step."""
        state = self.optimizer.parameters | self.optimizer.state
        history: list[float] = []
        if checkpoint and checkpoint.exists():
            arrays, history = read_arrays(checkpoint)
            for name, value in state.items():
                value.detach().copy_(torch.from_numpy(arrays[name]))
            log.info("Resuming %s after epoch %d.", self.name, len(history))
        runtime.wait()
        batches = self.batches(len(history))
        done = len(history) * self.steps
        with runtime.progress(None, self.name, self.epochs * self.steps, initial=done, unit="step") as bar:
            for epoch in range(len(history), self.epochs):
                losses = torch.zeros(self.steps, device=runtime.device)
                for step in range(self.steps):
                    loss, gradients = self.gradients(next(batches))
                    for part in (loss, *gradients.values()):
                        runtime.total(part)
                    self.optimizer.step(gradients, self.rate(epoch * self.steps + step))
                    losses[step] = loss
                    bar.update()
                    if (step + 1) % CHECK_EVERY == 0:
                        self._check(losses, epoch)
                self._check(losses, epoch)
                history.append(losses.mean().item())
                bar.set_postfix(loss=f"{history[-1]:.4f}", refresh=False)
                self.after_epoch(epoch)
                if checkpoint and runtime.leads:
                    write_arrays(checkpoint, {name: value.numpy(force=True) for name, value in state.items()}, history)
        if not all(value.isfinite().all() for value in self.optimizer.parameters.values()):
            raise self._diverged(self.epochs * self.steps - 1)
        return history

    def _check(self, losses: Tensor, epoch: int) -> None:
        if len(bad := (~losses.isfinite()).nonzero()):
            raise self._diverged(epoch * self.steps + int(bad[0]))

    def _diverged(self, step: int) -> DDPError:
        where = f"step {step + 1} (epoch {step // self.steps + 1})"
        return DDPError(f"The loss of {self.name} is not finite at {where}. Lower the learning rate.")
