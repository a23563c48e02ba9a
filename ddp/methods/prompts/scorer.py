"""DDP's similarities s±.

B images, N tokens, C classes, S polarities, L prompt vectors; W is the tower's width and E that of its output.
U is the number of visual prompt owners: C when each class has its own, and 1 when they share one.
x holds the values of a batch's features: the first prompted block's input, or the final tokens if there is none.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.methods.prompts.config import PromptsConfig
from ddp.methods.prompts.placement import Placement

SHARPNESS = 20
SCALE = 100


def first_qkv(placement: Placement, x: Tensor) -> Tensor | None:
    """In the first prompted block, the image's queries, keys and values are the same for every prompt."""
    if not placement.blocks or placement.config.attach == "input":
        return None
    return placement.tower.blocks[placement.blocks.start].qkv(x)


def prompted_tokens(placement: Placement, x: Tensor, qkv: Tensor | None, visual: Tensor | None) -> Tokens:
    """x [B, N, W], visual [U, S, L, W] or, for `prefix`, [U, S, blocks, L, W] → v [U, S, B, N, E]"""
    tower = placement.tower
    if visual is None:
        return Tokens(x, placement.encoder.grid)  # [B, N, E]
    prompts = visual.flatten(0, 1)
    x = x[None]
    if placement.config.attach == "input":
        x = torch.cat([prompts[:, None].expand(-1, x.shape[1], -1, -1), x.expand(len(prompts), -1, -1, -1)], 2)
        x = tower.blocks(x)[:, :, prompts.shape[1] :]
    else:
        for step, index in enumerate(placement.blocks):
            known = qkv[None] if qkv is not None and step == 0 else None
            x = tower.blocks[index](x, prompts[:, step] if placement.config.attach == "prefix" else prompts, known)
        x = tower.blocks(x, placement.blocks.stop)
    return tower.tokens(x.unflatten(0, visual.shape[:2]))


def similarities(
    placement: Placement, x: Tensor, qkv: Tensor | None, visual: Tensor | None, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """vectors [C, S, E] → s [B, C, 2], and the activation maps [B, C, rows, columns]"""
    return pool(placement.config, prompted_tokens(placement, x, qkv, visual), vectors)


def pool(config: PromptsConfig, v: Tokens, vectors: Tensor) -> tuple[Tensor, Tensor]:
    t = F.normalize(vectors, dim=-1)
    if config.visual:
        a = torch.einsum("usbne,ukse->buksn", v.every, t.unflatten(0, (len(v.every), -1))).flatten(1, 2)
    else:
        a = (v.every @ t.flatten(0, 1).T).transpose(1, 2).unflatten(1, t.shape[:2])
    w = torch.softmax(SHARPNESS * a[:, :, 0], -1)
    s = SCALE * (v.of_summary(a) if config.zero_shot else (w[:, :, None] * a).sum(-1))
    if config.polarity != "both":  # the missing similarity is 0
        s = F.pad(s, (0, 1) if config.polarity == "positive" else (1, 0))
    return s, v.on_grid(w)


def margins(s: Tensor) -> Tensor:
    return s[..., 0] - s[..., 1]
