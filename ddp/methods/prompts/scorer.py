"""DDP's similarities s±.

B images, N tokens, C classes, S polarities, L prompt vectors; W is the tower's width and E that of its output.
U is the number of visual prompt owners: C when each class has its own, and 1 when they share one.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.features.encoder import Encoder
from ddp.methods.prompts.config import PromptsConfig

SHARPNESS = 20
SCALE = 100


def first_qkv(encoder: Encoder, features: Tensor) -> Tensor | None:
    """In the first prompted block, the image's queries, keys and values are the same for every prompt."""
    if not encoder.blocks or encoder.config.attach == "input":
        return None
    return encoder.tower.blocks[encoder.blocks.start].qkv(features)


def prompted_tokens(encoder: Encoder, features: Tensor, qkv: Tensor | None, visual: Tensor | None) -> Tensor:
    """features [B, N, W], visual [U, S, L, W] or, for `prefix`, [U, S, blocks, L, W] → v [U, S, B, N, E]"""
    if visual is None:
        return features  # the final tokens, [B, N, E]
    tower, blocks, attach = encoder.tower, encoder.blocks, encoder.config.attach
    prompts, x = visual.flatten(0, 1), features[None]
    if attach == "input":
        x = torch.cat([prompts[:, None].expand(-1, x.shape[1], -1, -1), x.expand(len(prompts), -1, -1, -1)], 2)
        x = tower.blocks(x)[:, :, prompts.shape[1] :]
    else:
        for step, index in enumerate(blocks):
            known = qkv[None] if qkv is not None and step == 0 else None
            x = tower.blocks[index](x, prompts[:, step] if attach == "prefix" else prompts, known)
        x = tower.blocks(x, blocks.stop)
    return tower.project(x).unflatten(0, visual.shape[:2])


def similarities(
    encoder: Encoder, features: Tensor, qkv: Tensor | None, visual: Tensor | None, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """vectors [C, S, E] → s [B, C, 2], and the activation maps w [B, C, N]"""
    return pool(encoder.config, prompted_tokens(encoder, features, qkv, visual), vectors)


def pool(config: PromptsConfig, v: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    t = F.normalize(vectors, dim=-1)
    if config.visual:
        a = torch.einsum("usbne,ukse->buksn", v, t.unflatten(0, (len(v), -1))).flatten(1, 2)
    else:
        a = (v @ t.flatten(0, 1).T).transpose(1, 2).unflatten(1, t.shape[:2])
    w = torch.softmax(SHARPNESS * a[:, :, 0], -1)
    zero_shot = not (config.text or config.visual)  # CLIP itself reads the class token alone
    s = SCALE * (a[..., 0] if zero_shot else (w[:, :, None] * a).sum(-1))
    if config.polarity != "both":  # the missing similarity is 0
        s = F.pad(s, (0, 1) if config.polarity == "positive" else (1, 0))
    return s, w


def margins(s: Tensor) -> Tensor:
    return s[..., 0] - s[..., 1]
