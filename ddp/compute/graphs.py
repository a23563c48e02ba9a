"""Replaying a step as one CUDA graph, since a small batch's kernels are shorter than their launches."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
WARM_UP = 3


class Graphed(Generic[Result]):
    """Calls with the first call's shapes are replayed, and their result is valid until the next call."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        self.inputs: list[Tensor] = []
        self.calls = 0
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Result:
        self.inputs = self.inputs or [torch.empty_like(value) for value in inputs]
        if not len(inputs[0]) or [value.shape for value in inputs] != [value.shape for value in self.inputs]:
            return self.function(*inputs)
        self.calls += 1
        if self.calls <= WARM_UP:
            return self.function(*inputs)
        for kept, value in zip(self.inputs, inputs, strict=True):
            kept.copy_(value)
        if self.calls == WARM_UP + 1:
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):  # another thread pins batches
                self.result = self.function(*self.inputs)
        self.graph.replay()
        return self.result
