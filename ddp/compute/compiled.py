"""Compiling a function for the shapes that it is mostly called with."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


class Compiled:
    """Runs the first shapes that it sees compiled. A last, smaller batch would not repay compiling again."""

    def __init__(self, function: Callable[..., Any], enabled: bool) -> None:
        self.function = function
        self.enabled = enabled
        self.shapes: list[torch.Size] | None = None

    def __call__(self, *arguments: Any) -> Any:
        shapes = [value.shape for value in tree_leaves(arguments) if isinstance(value, Tensor)]
        self.shapes = self.shapes or shapes
        return (_compiled(self.function) if self.enabled and shapes == self.shapes else self.function)(*arguments)
