"""A batch's loss and its gradients, chunk by chunk. The loss is a sum over pairs, so chunks add up exactly."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.compute.graphs import Aside
from ddp.compute.optimizers import Tensors
from ddp.compute.runtime import Runtime
from ddp.data.dataset import UNKNOWN
from ddp.features.encoder import Encoder
from ddp.methods.prompts.chunks import Compiled, chunks
from ddp.methods.prompts.scorer import first_qkv, margins, pool, prompted_tokens
from ddp.methods.prompts.text import ClassTexts

LOSS_SCALE = 0.03


def pair_losses(margin: Tensor, labels: Tensor, focus: float) -> Tensor:
    """Binary cross-entropy on σ(Δ), with each positive weighted by (1 − σ(Δ))^focus and unknown labels by 0."""
    present, absent = -F.logsigmoid(margin), -F.logsigmoid(-margin)
    if focus:
        present = present * torch.exp(-focus * absent)
    return torch.where(labels == 1, present, absent) * (labels != UNKNOWN)


def focus_of(loss: str, classes_seen: int) -> float:
    return math.log(classes_seen) if loss == "asymmetric" else 0.0


class Objective:
    """`parameters` are the task's `text`, `visual` and `vectors`, as far as they are learned."""

    def __init__(
        self,
        encoder: Encoder,
        texts: ClassTexts | None,
        parameters: Tensors,
        focus: float,
        runtime: Runtime,
        compile: bool = False,
    ) -> None:
        self.encoder, self.parameters, self.focus, self.runtime = encoder, parameters, focus, runtime
        self.texts = texts if "text" in parameters else None
        self.fixed = texts.constants(None) if texts and not self.texts else None
        self.features, self.tokens, self.pool = (
            Compiled(part, compile) for part in (encoder.features, prompted_tokens, pool)
        )
        self.aside = Aside(runtime.device)
        self.read = Compiled(texts.tower.forward, compile) if texts else None

    def __call__(self, data: Tensor, labels: Tensor) -> tuple[Tensor, Tensors]:
        total = torch.zeros((), device=self.runtime.device)
        gradients = {name: torch.zeros_like(value) for name, value in self.parameters.items()}
        if not len(data):  # a last batch may have fewer images than there are processes
            return total, gradients
        with torch.no_grad():
            features = self.features(data)
            qkv = first_qkv(self.encoder, features)
        shared = self.encoder.config.sharing != "class"
        for rows, classes in chunks(
            self.encoder, len(labels), labels.shape[1], self.runtime, True, self.texts.tower if self.texts else None
        ):
            parts = {name: slice(None) if shared and name != "vectors" else classes for name in self.parameters}
            leaves = {name: self.parameters[name][part].detach().requires_grad_() for name, part in parts.items()}
            if self.texts:
                with self.aside.fork():  # the text tower's kernels are too small to fill a GPU
                    vectors = self.texts.vectors(leaves["text"], classes, self.read)
            else:
                vectors = leaves["vectors"] if self.fixed is None else self.fixed[classes]
            tokens = self.tokens(self.encoder, features[rows], None if qkv is None else qkv[rows], leaves.get("visual"))
            if self.texts:
                self.aside.join()
            s, _ = self.pool(self.encoder.config, tokens, vectors)
            loss = LOSS_SCALE * pair_losses(margins(s), labels[rows, classes], self.focus).sum()
            for name, gradient in zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True):
                gradients[name][parts[name]] += gradient
            total += loss.detach()
        return total, gradients
