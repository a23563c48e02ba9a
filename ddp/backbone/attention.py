"""Self-attention, with or without a key/value prefix."""

from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor

FUSED = torch.cuda.is_available() and find_spec("triton") is not None
if FUSED:
    from ddp.backbone.prefix_kernel import prefix_attention


def attend(qkv: Tensor, heads: int, causal: bool = False) -> Tensor:
    """[..., N, 3W] → [..., N, W]"""
    q, k, v = qkv.flatten(0, -3).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).reshape(*qkv.shape[:-1], -1)


def attend_with_prefix(qkv: Tensor, prefix: Tensor, heads: int) -> Tensor:
    """Each of P prefixes serves B images. qkv [P or 1, B, N, 3W], prefix [P, L, 2W] → [P, B, N, W]"""
    if FUSED and qkv.is_cuda and qkv.dtype == torch.bfloat16 and qkv.shape[-1] // (3 * heads) in (32, 64, 128):
        return prefix_attention(qkv.contiguous(), prefix.contiguous(), heads)[0]
    prompts = prefix.shape[0]
    images = qkv.shape[1]
    tokens = qkv.shape[2]
    q, k, v = qkv.expand(prompts, -1, -1, -1).unflatten(-1, (3, heads, -1)).unbind(3)
    prefix_k, prefix_v = prefix[:, None].expand(-1, images, -1, -1).unflatten(-1, (2, heads, -1)).unbind(3)
    q, k, v = (x.flatten(0, 1).transpose(1, 2) for x in (q, torch.cat([prefix_k, k], 2), torch.cat([prefix_v, v], 2)))
    attention = _plain_attention if q.is_cpu and q.dtype == torch.bfloat16 else F.scaled_dot_product_attention
    return attention(q, k, v).transpose(1, 2).reshape(prompts, images, tokens, -1)


def _plain_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """On a CPU in bf16 this takes a third of the time of torch's fused kernel, if each image's logits stay in cache."""
    images = zip(q * q.shape[-1] ** -0.5, k, v, strict=True)
    return torch.stack([torch.softmax(queries @ keys.mT, -1) @ values for queries, keys, values in images])
