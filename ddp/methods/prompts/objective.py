"""A batch's loss and its gradients, chunk by chunk. The loss is a sum over pairs, so chunks add up exactly."""

from collections.abc import Callable

import torch
from torch import Tensor

from ddp.compute.compiled import Compiled
from ddp.compute.graphs import SideStream
from ddp.compute.optimizers import Tensors
from ddp.compute.runtime import Runtime
from ddp.data.dataset import UNKNOWN
from ddp.methods.prompts.chunks import chunks
from ddp.methods.prompts.placement import Placement
from ddp.methods.prompts.scorer import first_qkv, margins, pool, prompted_tokens
from ddp.methods.prompts.text import ClassTexts

LOSS_SCALE = 0.03

PairLoss = Callable[[Tensor, Tensor], Tensor]
"""From the margins and whether each class is present, [B, C] both, to each pair's loss."""


class Objective:
    """`parameters` are the task's `text`, `visual` and `vectors`, as far as they are learned."""

    def __init__(
        self,
        placement: Placement,
        texts: ClassTexts | None,
        parameters: Tensors,
        pair_loss: PairLoss,
        runtime: Runtime,
        compile: bool = False,
    ) -> None:
        self.placement = placement
        self.parameters = parameters
        self.pair_loss = pair_loss
        self.runtime = runtime
        self.texts = texts if "text" in parameters else None
        self.fixed = texts.constants(None) if texts and not self.texts else None
        self.tokens = Compiled(prompted_tokens, compile)
        self.pool = Compiled(pool, compile)
        self.read = Compiled(texts.tower.forward, compile) if texts else None
        self.side_stream = SideStream(runtime.device)

    def __call__(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensors]:
        """`x` holds the values of the batch's features."""
        total = torch.zeros((), device=self.runtime.device)
        gradients = {name: torch.zeros_like(value) for name, value in self.parameters.items()}
        if not len(x):  # a last batch may have fewer images than there are processes
            return total, gradients
        with torch.no_grad():
            qkv = first_qkv(self.placement, x)
        shared = self.placement.config.sharing != "class"
        text_tower = self.texts.tower if self.texts else None
        for rows, classes in chunks(self.placement, len(labels), labels.shape[1], self.runtime, True, text_tower):
            parts = {name: slice(None) if shared and name != "vectors" else classes for name in self.parameters}
            leaves = {name: self.parameters[name][part].detach().requires_grad_() for name, part in parts.items()}
            if self.texts:
                with self.side_stream.fork():  # the text tower's kernels are too small to fill a GPU
                    vectors = self.texts.vectors(leaves["text"], classes, self.read)
            else:
                vectors = leaves["vectors"] if self.fixed is None else self.fixed[classes]
            tokens = self.tokens(self.placement, x[rows], None if qkv is None else qkv[rows], leaves.get("visual"))
            if self.texts:
                self.side_stream.join()
            s, _ = self.pool(self.placement.config, tokens, vectors)
            truth = labels[rows, classes]
            loss = LOSS_SCALE * (self.pair_loss(margins(s), truth == 1) * (truth != UNKNOWN)).sum()
            for name, gradient in zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True):
                gradients[name][parts[name]] += gradient
            total += loss.detach()
        return total, gradients
