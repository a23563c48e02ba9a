"""DDP as the paper states it, on open_clip's own modules: one whole encoder pass for every prompt.

The benchmark times the engine against it, and the tests hold the engine's numbers against it.
"""

from collections.abc import Sequence
from typing import Any

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor


def normalised(pixels: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    return (
        (pixels / 255 - pixels.new_tensor(mean, dtype=torch.float32)) / pixels.new_tensor(std, dtype=torch.float32)
    ).permute(0, 3, 1, 2)


def text_features(clip: Any, names: Sequence[str], prompts: Tensor) -> Tensor:
    """prompts [C, S, L, W] → t [C, S, E], through all 77 positions."""
    _, polarities, length, _ = prompts.shape
    ids = open_clip.tokenize([f"{'X ' * length}{name}." for name in names for _ in range(polarities)]).to(
        prompts.device
    )
    words = clip.token_embedding(ids)
    x = torch.cat([words[:, :1], prompts.flatten(0, 1), words[:, 1 + length :]], 1) + clip.positional_embedding
    x = clip.ln_final(clip.transformer(x, attn_mask=clip.attn_mask))
    t = x[torch.arange(len(x)), ids.argmax(-1)] @ clip.text_projection
    return F.normalize(t.float(), dim=-1).unflatten(0, prompts.shape[:2])


def image_tokens(vit: Any, images: Tensor, prompts: Tensor | None, blocks: range, attach: str) -> Tensor:
    """Image i with prompt i. images [n, 3, H, W], prompts [n, L, W] or [n, blocks, L, W] → v [n, N, E]"""
    x = vit._embeds(images)
    tokens = x.shape[1]
    if prompts is not None and attach == "input":
        x = torch.cat([prompts, x], 1)
    for index, block in enumerate(vit.transformer.resblocks):
        if prompts is not None and attach != "input" and index in blocks:
            prompt = prompts[:, blocks.index(index)] if attach == "prefix" else prompts
            x = x + block.ls_1(block.attn(block.ln_1(torch.cat([prompt.to(x.dtype), x], 1)))[:, -tokens:])
            x = x + block.ls_2(block.mlp(block.ln_2(x)))
        else:
            x = block(x)
    return F.normalize((vit.ln_post(x[:, -tokens:]) @ vit.proj).float(), dim=-1)


def similarities(
    vit: Any,
    images: Tensor,
    visual: Tensor | None,
    t: Tensor,
    blocks: range,
    attach: str = "interlayer",
    passes: int = 8,
) -> Tensor:
    """visual [C, S, …], t [C, S, E] → s [B, C, S], in batches of about `passes` encoder passes."""
    (classes, polarities, _) = t.shape
    count = len(images)
    results = []
    for start in range(0, classes, step := max(1, passes // (count * polarities))):
        part = t[start : start + step]
        prompts = None if visual is None else visual[start : start + step].flatten(0, 1).repeat_interleave(count, 0)
        v = image_tokens(vit, images.repeat(len(part) * polarities, 1, 1, 1), prompts, blocks, attach)
        a = (v.unflatten(0, (len(part), polarities, count)) * part[:, :, None, None]).sum(-1)
        w = torch.softmax(20 * a[:, :1], -1)
        results.append(100 * (w * a).sum(-1).permute(2, 0, 1))
    return torch.cat(results, 1)


def loss(s: Tensor, labels: Tensor) -> Tensor:
    return 0.03 * F.binary_cross_entropy_with_logits(s[..., 0] - s[..., 1], labels.float(), reduction="sum")
