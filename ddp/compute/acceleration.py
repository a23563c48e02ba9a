"""Keeping a GPU busy with a small batch, whose kernels are shorter than their launches: compiling, graphs, streams."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

Result = TypeVar("Result")
WARM_UP = 3


@cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


class Compiled:
    """Runs the first shapes that it sees compiled. A last, smaller batch would not repay compiling again."""

    def __init__(self, function: Callable[..., Any], enabled: bool) -> None:
        self.function = function
        self.enabled = enabled
        self.shapes: list[torch.Size] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if not self.enabled:
            return self.function(*arguments)
        shapes = [value.shape for value in tree_leaves(arguments) if isinstance(value, Tensor)]
        self.shapes = self.shapes or shapes
        return (_compile(self.function) if shapes == self.shapes else self.function)(*arguments)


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
