"""What follows in closed form from the running sums. docs/gate.md has the formulas.

The constants here shape stored statistics and the prompts' start, so they are not settings.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.base.arrays import Arrays

Sums = dict[str, Tensor]

SHRINKAGE = 3e-4
BETWEEN = 2.0  # extra weight on variation between images, which is mostly scenery
PEAK_SHARPNESS = 8.0  # of the softmax over an image's patches


def as_sums(arrays: Arrays) -> Sums:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def descriptor(tokens: Tokens) -> Tensor:
    """x = [summary; normalised mean patch; 1], [B, 2E + 1]"""
    mean_patch = F.normalize(tokens.patches.mean(1), dim=-1)
    return torch.cat([tokens.summary, mean_patch, torch.ones_like(mean_patch[:, :1])], 1)


def background(sums: Sums, between: float) -> tuple[Tensor, Tensor]:
    """The mean patch m, and Σ + between·B + shrinkage."""
    mean = sums["patches"] / sums["images"]
    patches, images = (sums[name] / sums["images"] - mean.outer(mean) for name in ("patch_squares", "mean_squares"))
    return mean, patches + between * images + SHRINKAGE * torch.eye(len(mean), dtype=mean.dtype)


def patch_detectors(sums: Sums, prototypes: Tensor, between: float) -> tuple[Tensor, Tensor]:
    """u [C, E] and an offset [C], with a(p) = u·p − offset equal to 0 at the mean patch and 1 at the prototype."""
    mean, covariance = background(sums, between)
    u = torch.linalg.solve(covariance, (prototypes - mean).T).T
    u = u / (u * (prototypes - mean)).sum(1, keepdim=True).clamp(min=1e-6)
    return u, u @ mean


def image_detectors(sums: Sums, ridge: float) -> Tensor:
    """w [C, 2E + 1], scaled so that the mean training positive scores 1."""
    gram = sums["gram"]
    positive = sums["class.features"]
    w = torch.linalg.solve(gram + ridge * torch.eye(len(gram), dtype=gram.dtype), positive.T).T
    return w * (sums["class.positives"] / (w * positive).sum(1))[:, None]


def starting_vectors(sums: Sums, classes: int) -> Tensor:
    """t± of the latest classes, [classes, 2, E]. t⁻ answers almost alike to every token, so it acts as a bias."""
    mean, covariance = background(sums, 0)
    directions = torch.linalg.solve(covariance, torch.cat([sums["class.prototypes"][-classes:] - mean, mean[None]]).T).T
    return F.normalize(torch.stack([directions[:-1], directions[-1].expand(classes, -1)], 1), dim=-1).float()
