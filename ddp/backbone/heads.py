"""From the last block's normalised states, [..., length, W], to a summary and a token for each patch, at any length."""

import torch
from torch import Tensor, nn

from ddp.backbone.layers import Linear, Norm, Weights, activate
from ddp.backbone.spec import TowerSpec


class ClassTokenHead(nn.Module):
    """The class token comes first, then any registers, then the patches. All take one projection, if there is any."""

    patches_match_text = False  # training compared only the class token with text

    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        super().__init__()
        self.registers = len(weights.get("registers", ()))
        self.proj = Linear(weights["proj"].T, None, dtype) if "proj" in weights else nn.Identity()
        self.width = weights["proj"].shape[1] if "proj" in weights else len(weights["class_embedding"])

    def summary(self, x: Tensor) -> Tensor:
        return self.proj(x[..., 0, :])

    def forward(self, x: Tensor) -> Tensor:
        """[..., 1 + P, E]"""
        if self.registers:
            x = torch.cat([x[..., :1, :], x[..., 1 + self.registers :, :]], -2)
        return self.proj(x)


class PoolingHead(nn.Module):
    """SigLIP's: a learned query attends over the patches. A patch's token is the head's output for it alone."""

    patches_match_text = True

    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.heads = spec.heads
        self.activation = spec.activation
        self.width = weights["probe"].shape[-1]
        w_q, w_k, w_v = weights["attention.in_proj_weight"].chunk(3)
        b_q, _, b_v = weights["attention.in_proj_bias"].chunk(3)  # the keys' bias cancels in the softmax
        query = (w_q @ weights["probe"].flatten() + b_q).view(spec.heads, -1, 1) * (self.width // spec.heads) ** -0.5
        # The query is constant, so each head's attention logit is linear in a patch.
        self.logits = nn.Buffer((query * w_k.view(spec.heads, -1, self.width)).sum(1).T.contiguous())
        self.values = Linear(w_v, b_v, dtype)
        self.out_proj = Linear(weights["attention.out_proj.weight"], weights["attention.out_proj.bias"], dtype)
        self.norm = Norm(weights, "layernorm", spec.eps)
        self.fc1 = Linear(weights["mlp.fc1.weight"], weights["mlp.fc1.bias"], dtype)
        self.fc2 = Linear(weights["mlp.fc2.weight"], weights["mlp.fc2.bias"], dtype)

    def _pool(self, x: Tensor, values: Tensor) -> Tensor:
        attention = torch.softmax(x @ self.logits, -2)
        return (attention[..., None] * values.unflatten(-1, (self.heads, -1))).sum(-3).flatten(-2)

    def _finish(self, values: Tensor) -> Tensor:
        z = self.out_proj(values).float()
        return z + self.fc2(activate(self.fc1(self.norm(z)), self.activation))

    def summary(self, x: Tensor) -> Tensor:
        return self._finish(self._pool(x, self.values(x).float()))

    def forward(self, x: Tensor) -> Tensor:
        """[..., 1 + P, E]"""
        values = self.values(x).float()
        return self._finish(torch.cat([self._pool(x, values)[..., None, :], values], -2))
