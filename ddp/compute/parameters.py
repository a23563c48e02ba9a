"""Learned parameters: their starting values, and torch's optimisers in their functional form.

In that form their state is plain named tensors, ready for a checkpoint, and a stage is spared the two seconds in which
torch.optim's classes import the compiler.
"""

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from ddp.base.arrays import Arrays

PROMPT_SPREAD = 0.02
Tensors = dict[str, Tensor]


def draw_normal(random: np.random.Generator, *shape: int, spread: float = PROMPT_SPREAD) -> Tensor:
    """They depend on the seed alone, and not on torch's generator or the device."""
    return torch.from_numpy(random.normal(0, spread, shape)).float()


def to_device(arrays: Arrays, device: torch.device) -> Tensors:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


class Adam:
    """The moments start at zero. After many `earlier_steps` that is hardly corrected for, so early steps are larger."""

    def __init__(self, parameters: Tensors, earlier_steps: int = 0, clip: float | None = None) -> None:
        self.parameters = parameters
        self.clip = clip  # the greatest length of all gradients together
        self.state: Tensors = {}
        for name, value in parameters.items():
            self.state |= {f"mean.{name}": torch.zeros_like(value), f"square.{name}": torch.zeros_like(value)}
            device = value.device if value.is_cuda else "cpu"
            self.state[f"step.{name}"] = torch.tensor(float(earlier_steps), device=device)

    @torch.no_grad()
    def step(self, gradients: Tensors, rate: float) -> None:
        if self.clip:
            length = torch.stack([gradient.norm() for gradient in gradients.values()]).norm()
            gradients = {name: gradient * (self.clip / length).clamp(max=1) for name, gradient in gradients.items()}
        names = list(self.parameters)
        values = list(self.parameters.values())
        kinds = ("mean", "square", "step")
        means, squares, steps = ([self.state[f"{kind}.{name}"] for name in names] for kind in kinds)
        adam(
            values, [gradients[name] for name in names], means, squares, [], steps,
            fused=values[0].is_cuda, foreach=False, amsgrad=False,
            beta1=0.9, beta2=0.999, lr=rate, weight_decay=0, eps=1e-8, maximize=False,
        )  # fmt: skip


class Sgd:
    """With momentum 0.9. `settings` has each tensor's factor on the rate, and its weight decay."""

    def __init__(self, parameters: Tensors, settings: dict[str, tuple[float, float]]) -> None:
        self.parameters = parameters
        self.settings = settings
        self.state = {f"momentum.{name}": torch.zeros_like(value) for name, value in parameters.items()}

    @torch.no_grad()
    def step(self, gradients: Tensors, rate: float) -> None:
        for name, value in self.parameters.items():
            factor, decay = self.settings[name]
            sgd(
                [value], [gradients[name]], [self.state[f"momentum.{name}"]], foreach=False, fused=False,
                weight_decay=decay, momentum=0.9, lr=factor * rate, dampening=0, nesterov=False, maximize=False,
            )  # fmt: skip


Optimizer = Adam | Sgd
