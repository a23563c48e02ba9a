"""A few regions in place of an image's patches: the means of clusters of similar patches, as 8-bit values."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import ImageTower, Tokens

ROUNDS = 4
USUAL = 32
INDEX_BYTES = 28_000  # for an image


def _spread_out(patches: Tensor, count: int) -> Tensor:
    """The most typical patch, and then again and again the one least like all that are chosen. [B, count, E]"""
    likeness = patches @ patches.transpose(1, 2)
    chosen = [likeness.sum(2).argmax(1, keepdim=True)]
    nearest = torch.full_like(likeness[:, 0], -1)
    for _ in range(count - 1):
        to_last = likeness.gather(1, chosen[-1][..., None].expand(-1, 1, patches.shape[1]))[:, 0]
        nearest = torch.maximum(nearest, to_last)
        chosen.append(nearest.argmin(1, keepdim=True))
    return patches.gather(1, torch.cat(chosen, 1)[..., None].expand(-1, -1, patches.shape[2]))


def _assign_patches(patches: Tensor, centres: Tensor) -> Tensor:
    """1 where a centre is the patch's nearest, [B, centres, P]"""
    nearest = (centres @ patches.transpose(1, 2)).argmax(1, keepdim=True)
    return (nearest == torch.arange(centres.shape[1], device=centres.device)[:, None]).float()


def quantise(vectors: Tensor) -> Tensor:
    """As int8. Only their directions matter, so no scale need be kept."""
    return (127 * vectors / vectors.abs().amax(-1, keepdim=True)).round().to(torch.int8)


def cluster_patches(tokens: Tokens, count: int) -> Tensor:
    """The summary and `count` regions, int8 [B, 1 + count, E]."""
    patches = tokens.patches
    centres = _spread_out(patches, count)
    for _ in range(ROUNDS):
        members = _assign_patches(patches, centres)
        centres = torch.where(members.sum(2, keepdim=True) > 0, F.normalize(members @ patches, dim=-1), centres)
    return quantise(torch.cat([tokens.summary[:, None], centres], 1))


def choose_region_count(tower: ImageTower, with_tiles: bool = False) -> int | None:
    """How many a library's index has. None where an image has no more patches than that."""
    count = min(USUAL, INDEX_BYTES // tower.output_width - 1)
    if with_tiles:
        return 2 * count
    return count if tower.side**2 > count else None
