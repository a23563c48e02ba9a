"""The scorer: a class's two similarities s± to an image (Eq. 1), and the margin between them."""

import torch
from torch import Tensor

SHARPNESS = 20
SCALE = 100


def compute_cosines(v: Tensor, t: Tensor) -> Tensor:
    """aₙ± = vₙ± · t±, of every token n. v± [C, 2, B, N, E] and t± [C, 2, E] → a± [B, C, 2, N]"""
    return torch.einsum("cpbne,cpe->bcpn", v, t)


def compute_similarities(a: Tensor) -> tuple[Tensor, Tensor]:
    """w = softmax(20 a⁺), and s± = 100 Σₙ wₙ aₙ±. It gives s± [B, C, 2], and the tokens' weights w [B, C, N]."""
    w = torch.softmax(SHARPNESS * a[:, :, 0], -1)
    s = SCALE * (w[:, :, None] * a).sum(-1)
    return s, w


def compute_margins(s: Tensor) -> Tensor:
    """Δ = s⁺ − s⁻. The softmax over s⁺ and s⁻ (Eq. 2) gives the class the probability σ(Δ)."""
    return s[..., 0] - s[..., 1]
