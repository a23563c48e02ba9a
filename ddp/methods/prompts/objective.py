"""A batch's loss and its gradients, chunk by chunk. The loss is a sum over pairs, so chunks add up exactly."""

from collections.abc import Callable

import torch
from torch import Tensor

from ddp.compute.acceleration import Compiled, SideStream
from ddp.compute.parameters import Tensors
from ddp.compute.runtime import Runtime
from ddp.data.dataset import UNKNOWN
from ddp.methods.prompts.ablations import compare_tokens, encode_tokens
from ddp.methods.prompts.chunks import cut_chunks
from ddp.methods.prompts.placement import Placement
from ddp.paper.loss import sum_losses
from ddp.paper.prompts import ClassTexts
from ddp.paper.scorer import compute_margins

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
        self.fixed = texts.encode_each(None) if texts and not self.texts else None
        self.tokens = Compiled(encode_tokens, compile)
        self.pool = Compiled(compare_tokens, compile)
        self.read = Compiled(texts.tower.forward, compile) if texts else None
        self.side_stream = SideStream(runtime.device)

    def __call__(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensors]:
        """`x` holds the values of the batch's features."""
        total = torch.zeros((), device=self.runtime.device)
        gradients = {name: torch.zeros_like(value) for name, value in self.parameters.items()}
        if not len(x):  # a last batch may have fewer images than there are processes
            return total, gradients
        with torch.no_grad():
            qkv = self.placement.share_qkv(x)
        shared = self.placement.config.sharing != "class"
        for rows, classes in cut_chunks(self.placement, len(labels), labels.shape[1], self.runtime, True, self.texts):
            parts = {name: slice(None) if shared and name != "vectors" else classes for name in self.parameters}
            leaves = {name: self.parameters[name][part].detach().requires_grad_() for name, part in parts.items()}
            if self.texts:
                with self.side_stream.fork():  # the text tower's kernels are too small to fill a GPU
                    vectors = self.texts.encode(leaves["text"], classes, self.read)
            else:
                vectors = leaves["vectors"] if self.fixed is None else self.fixed[classes]
            tokens = self.tokens(self.placement, x[rows], None if qkv is None else qkv[rows], leaves.get("visual"))
            if self.texts:
                self.side_stream.join()
            s, _ = self.pool(self.placement.config, tokens, vectors)
            truth = labels[rows, classes]
            loss = sum_losses(self.pair_loss(compute_margins(s), truth == 1), truth != UNKNOWN)
            for name, gradient in zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True):
                gradients[name][parts[name]] += gradient
            total += loss.detach()
        return total, gradients
