"""A frozen transformer block, in the pieces that prompting needs.

Matrix products run in the weights' precision and everything else in fp32. That is what autocast does, without
casting the frozen weights again in every step.
"""

from collections.abc import Sequence
from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.spec import TowerSpec
from ddp.base.arrays import take_prefix

FUSED = torch.cuda.is_available() and find_spec("triton") is not None
if FUSED:
    from ddp.backbone.prefix_kernel import prefix_attention
Weights = dict[str, Tensor]
# On AMD's processors MKL leaves AVX-512 unused, and oneDNN does not. Without AVX-512, oneDNN is at best as fast.
ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
QUICK_GELU = 1.702


def attend(qkv: Tensor, heads: int, causal: bool = False) -> Tensor:
    """[..., N, 3W] → [..., N, W]"""
    q, k, v = qkv.flatten(0, -3).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).reshape(*qkv.shape[:-1], -1)


def attend_with_prefix(qkv: Tensor, prefix: Tensor, heads: int) -> Tensor:
    """Each of P prefixes serves B images. qkv [P or 1, B, N, 3W], prefix [P, L, 2W] → [P, B, N, W]"""
    if FUSED and qkv.is_cuda and qkv.dtype == torch.bfloat16 and qkv.shape[-1] // (3 * heads) in (32, 64, 128):
        return prefix_attention(qkv.contiguous(), prefix.contiguous(), heads)[0]
    return attend_concatenated(qkv, prefix, heads)


def attend_concatenated(qkv: Tensor, prefix: Tensor, heads: int) -> Tensor:
    """The same with torch's own attention, for which the keys and values are copied."""
    prompts = prefix.shape[0]
    images = qkv.shape[1]
    tokens = qkv.shape[2]
    q, k, v = qkv.expand(prompts, -1, -1, -1).unflatten(-1, (3, heads, -1)).unbind(3)
    prefix_k, prefix_v = prefix[:, None].expand(-1, images, -1, -1).unflatten(-1, (2, heads, -1)).unbind(3)
    q, k, v = (x.flatten(0, 1).transpose(1, 2) for x in (q, torch.cat([prefix_k, k], 2), torch.cat([prefix_v, v], 2)))
    attention = _attend_plainly if q.is_cpu and q.dtype == torch.bfloat16 else F.scaled_dot_product_attention
    return attention(q, k, v).transpose(1, 2).reshape(prompts, images, tokens, -1)


def _attend_plainly(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """On a CPU in bf16 this takes a third of the time of torch's fused kernel, if each image's logits stay in cache."""
    images = zip(q * q.shape[-1] ** -0.5, k, v, strict=True)
    return torch.stack([torch.softmax(queries @ keys.mT, -1) @ values for queries, keys, values in images])


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.to(dtype).contiguous())
        self.bias = None if bias is None else nn.Buffer(bias.to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if ONEDNN and x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_compiling():
            # The same product as a 1×1 convolution, which torch gives to oneDNN and not to MKL.
            rows = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
            products = F.conv2d(rows, self.weight[:, :, None, None], self.bias)
            return products.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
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

        def fold_scale(name: str, layer_scale: str) -> Linear:
            gamma = weights.get(f"{layer_scale}.gamma")
            if gamma is None:
                return Linear(weights[f"{name}.weight"], weights[f"{name}.bias"], dtype)
            return Linear(gamma[:, None] * weights[f"{name}.weight"], gamma * weights[f"{name}.bias"], dtype)

        self.heads = spec.heads
        self.causal = causal
        self.ln_1 = Norm(weights, "ln_1", spec.eps)
        self.ln_2 = Norm(weights, "ln_2", spec.eps)
        self.in_proj = Linear(weights["attn.in_proj_weight"], weights["attn.in_proj_bias"], dtype)
        self.out_proj = fold_scale("attn.out_proj", "ls_1")
        self.c_fc = Linear(weights["mlp.c_fc.weight"], weights["mlp.c_fc.bias"], dtype)
        self.c_proj = fold_scale("mlp.c_proj", "ls_2")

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
        return self.add_mlp(x)

    def add_mlp(self, x: Tensor) -> Tensor:
        return x + self.c_proj(activate(self.c_fc(self.ln_2(x)), self.activation))

    def attend(self, normalised: Tensor, prefix: Tensor) -> Tensor:
        """The attention's output for [B, N, W]. `prefix` [B or 1, L, 2W] has L more keys, each beside its value."""
        qkv = self.in_proj(normalised)
        prefix = prefix.to(qkv.dtype).expand(len(qkv), -1, -1)
        return self.out_proj(attend_with_prefix(qkv[:, None], prefix, self.heads)[:, 0])

    def attend_from_first(self, normalised: Tensor, prefix: Tensor) -> Tensor:
        """`attend` for the first token alone, with one prefix [L, 2W] that may be empty. It gives [B, 1, W].

        The query goes back through the keys' weights, and the tokens are averaged before the values' weights.
        So no other token is projected, which saves nine tenths of the work.
        """
        assert self.in_proj.bias is not None
        to_query, to_key, to_value = self.in_proj.weight.float().unflatten(0, (3, self.heads, -1))
        query_bias, key_bias, value_bias = self.in_proj.bias.float().view(3, self.heads, 1, -1)
        prefix_keys, prefix_values = prefix.unflatten(1, (2, self.heads, -1)).permute(1, 2, 0, 3)
        query = (normalised[:, 0] @ to_query.mT + query_bias) / to_query.shape[1] ** 0.5  # [heads, B, W / heads]
        logits = torch.einsum("hbw,bnw->hbn", query @ to_key, normalised) + query @ key_bias.mT
        weights = torch.softmax(torch.cat([logits, query @ prefix_keys.mT], -1), -1)
        of_tokens, of_prefix = weights.tensor_split([normalised.shape[1]], -1)
        values = torch.einsum("hbn,bnw->hbw", of_tokens, normalised) @ to_value.mT
        values = values + of_tokens.sum(-1, keepdim=True) * value_bias + of_prefix @ prefix_values
        return self.out_proj(values.transpose(0, 1).flatten(1)[:, None])


class Blocks(nn.Module):
    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype, causal: bool = False) -> None:
        super().__init__()
        weights = take_prefix("transformer.resblocks.", weights)
        count = len({name.partition(".")[0] for name in weights})
        self.layers = nn.ModuleList(Block(take_prefix(f"{i}.", weights), spec, dtype, causal) for i in range(count))

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: int) -> Block:
        block = self.layers[index]
        assert isinstance(block, Block)
        return block

    def run_with_prefixes(self, x: Tensor, prefixes: Sequence[Tensor]) -> Tensor:
        """All blocks. Each of the first ones attends to its own prefix too, which is [B or 1, L, 2W]."""
        for index, prefix in enumerate(prefixes):
            block = self[index]
            x = block.add_mlp(x + block.attend(block.ln_1(x), prefix))
        return self(x, len(prefixes))

    def forward(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        for index in range(start, len(self) if stop is None else stop):
            x = self[index](x)
        return x
