"""Keeping a GPU busy with a small batch, whose kernels are shorter than their launches: graphs and a second stream."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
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


class SideStream:
    """On a GPU, work under `fork` and its backward pass overlap with what follows, until `join`."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None

    def fork(self) -> AbstractContextManager:
        if self.stream is None:
            return nullcontext()
        self.stream.wait_stream(torch.cuda.current_stream())
        return torch.cuda.stream(self.stream)

    def join(self) -> None:
        if self.stream is not None:
            torch.cuda.current_stream().wait_stream(self.stream)
