"""A frozen transformer block, in the pieces that prompting needs.

Matrix products run in the weights' precision and everything else in fp32. That is what autocast does, without
casting the frozen weights again in every step.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.attention import attend, attend_with_prefix
from ddp.backbone.spec import TowerSpec

Weights = dict[str, Tensor]
ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
QUICK_GELU = 1.702


def with_prefix(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.to(dtype).contiguous())
        self.bias = None if bias is None else nn.Buffer(bias.to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if ONEDNN and x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_compiling():
            # The same product as a 1×1 convolution, which torch gives to oneDNN and not to MKL: faster on AMD.
            rows = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
            return (
                F.conv2d(rows, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
            )
        return F.linear(x, self.weight, self.bias)


class Norm(nn.Module):
    def __init__(self, weights: Weights, name: str, eps: float) -> None:
        super().__init__()
        self.weight = nn.Buffer(weights[f"{name}.weight"])
        self.bias = nn.Buffer(weights[f"{name}.bias"])
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


def activate(x: Tensor, activation: str) -> Tensor:
    if activation == "silu":
        return F.silu(x)
    if activation == "quick_gelu":
        return x * torch.sigmoid(QUICK_GELU * x)
    return F.gelu(x, approximate="tanh" if activation == "gelu_tanh" else "none")


def fold_quick_gelu(weights: Weights) -> Weights:
    """QuickGELU is x·σ(1.702x) = SiLU(1.702x) / 1.702. With both factors in the weights, it is one operation."""
    return weights | {
        "mlp.c_fc.weight": weights["mlp.c_fc.weight"] * QUICK_GELU,
        "mlp.c_fc.bias": weights["mlp.c_fc.bias"] * QUICK_GELU,
        "mlp.c_proj.weight": weights["mlp.c_proj.weight"] / QUICK_GELU,
    }


class Block(nn.Module):
    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype, causal: bool = False) -> None:
        super().__init__()
        self.activation: str = spec.activation
        if spec.activation == "quick_gelu":
            weights = fold_quick_gelu(weights)
            self.activation = "silu"

        def scaled(name: str, layer_scale: str) -> Linear:
            gamma = weights.get(f"{layer_scale}.gamma")
            weight = weights[f"{name}.weight"]
            bias = weights[f"{name}.bias"]
            return (
                Linear(weight, bias, dtype) if gamma is None else Linear(gamma[:, None] * weight, gamma * bias, dtype)
            )

        self.heads = spec.heads
        self.causal = causal
        self.ln_1 = Norm(weights, "ln_1", spec.eps)
        self.ln_2 = Norm(weights, "ln_2", spec.eps)
        self.in_proj = Linear(weights["attn.in_proj_weight"], weights["attn.in_proj_bias"], dtype)
        self.out_proj = scaled("attn.out_proj", "ls_1")
        self.c_fc = Linear(weights["mlp.c_fc.weight"], weights["mlp.c_fc.bias"], dtype)
        self.c_proj = scaled("mlp.c_proj", "ls_2")

    def qkv(self, x: Tensor) -> Tensor:
        return self.in_proj(self.ln_1(x))

    def prefix(self, prompts: Tensor) -> Tensor:
        """A prompt whose outputs are dropped is only keys and values. [P, L, W] → [P, L, 2W]"""
        width = prompts.shape[-1]
        weight = self.in_proj.weight
        bias = self.in_proj.bias
        assert bias is not None
        return F.linear(self.ln_1(prompts).to(weight.dtype), weight[width:], bias[width:])

    def forward(self, x: Tensor, prompts: Tensor | None = None, qkv: Tensor | None = None) -> Tensor:
        """x [..., N, W]; with prompts [P, L, W], x is [P or 1, B, N, W]. `qkv` is self.qkv(x) where that is known."""
        qkv = self.qkv(x) if qkv is None else qkv
        if prompts is None:
            x = x + self.out_proj(attend(qkv, self.heads, self.causal))
        else:
            x = x + self.out_proj(attend_with_prefix(qkv, self.prefix(prompts), self.heads))
        return x + self.c_proj(activate(self.c_fc(self.ln_2(x)), self.activation))


class Blocks(nn.Module):
    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype, causal: bool = False) -> None:
        super().__init__()
        weights = with_prefix(weights, "transformer.resblocks.")
        count = len({name.partition(".")[0] for name in weights})
        self.layers = nn.ModuleList(Block(with_prefix(weights, f"{i}."), spec, dtype, causal) for i in range(count))

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: int) -> Block:
        block = self.layers[index]
        assert isinstance(block, Block)
        return block

    def forward(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        for index in range(start, len(self) if stop is None else stop):
            x = self[index](x)
        return x
