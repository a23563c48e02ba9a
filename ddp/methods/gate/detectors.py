"""The gate's detectors, which follow in closed form from the running sums. docs/gate.md has the formulas.

A class's score g is about 0 for the background, and about 1 for a typical positive.
The constants here shape stored statistics and the prompts' start, so they are not settings.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.towers import Tokens
from ddp.base.arrays import Arrays, take_prefix
from ddp.features.encoder import Features
from ddp.sections import GateConfig

Sums = dict[str, Tensor]

PARTNER = "partner."  # on A+B, the second backbone has sums of its own under this prefix
SHRINKAGE = 3e-4
BETWEEN = 2.0  # extra weight on variation between images, which is mostly scenery
PEAK_SHARPNESS = 8.0  # of the softmax over an image's patches
FEW = 8  # a ridge fit to n positives scores new ones lower than those n; 1 + FEW/n makes up for it


def as_sums(arrays: Arrays) -> Sums:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def describe_images(tokens: Tokens) -> Tensor:
    """x = [summary; normalised mean patch; 1], [B, 2E + 1]"""
    mean_patch = F.normalize(tokens.patches.mean(1), dim=-1)
    return torch.cat([tokens.summary, mean_patch, torch.ones_like(mean_patch[:, :1])], 1)


def compute_background(sums: Sums, between: float) -> tuple[Tensor, Tensor]:
    """The mean patch m, and Σ + between·B + shrinkage."""
    mean = sums["patches"] / sums["images"]
    patches, images = (sums[name] / sums["images"] - mean.outer(mean) for name in ("patch_squares", "mean_squares"))
    return mean, patches + between * images + SHRINKAGE * torch.eye(len(mean), dtype=mean.dtype)


def fit_patches(sums: Sums, prototypes: Tensor, between: float) -> tuple[Tensor, Tensor]:
    """u [C, E] and an offset [C], with a(p) = u·p − offset equal to 0 at the mean patch and 1 at the prototype."""
    mean, covariance = compute_background(sums, between)
    u = torch.linalg.solve(covariance, (prototypes - mean).T).T
    u = u / (u * (prototypes - mean)).sum(1, keepdim=True).clamp(min=1e-6)
    return u, u @ mean


def fit_images(sums: Sums, ridge: float) -> Tensor:
    """w [C, 2E + 1], scaled so that the mean training positive scores 1."""
    gram = sums["gram"]
    positive = sums["class.features"]
    w = torch.linalg.solve(gram + ridge * torch.eye(len(gram), dtype=gram.dtype), positive.T).T
    return w * (sums["class.positives"] / (w * positive).sum(1))[:, None]


def compute_start(statistics: Arrays, classes: int) -> np.ndarray:
    """t± of the latest classes, [classes, 2, E]. t⁻ answers almost alike to every token, so it acts as a bias."""
    sums = as_sums(statistics)
    mean, covariance = compute_background(sums, 0)
    directions = torch.linalg.solve(covariance, torch.cat([sums["class.prototypes"][-classes:] - mean, mean[None]]).T).T
    return F.normalize(torch.stack([directions[:-1], directions[-1].expand(classes, -1)], 1), dim=-1).float().numpy()


def find_peak(responses: Tensor) -> Tensor:
    """From each patch's response [B, P, ...] to the image's [B, ...]."""
    return (torch.softmax(PEAK_SHARPNESS * responses, 1) * responses).sum(1)


class Detector(nn.Module):
    """g = w·x + weight·peak(u·patch − offset). A last axis may hold several classes."""

    def __init__(self, w: Tensor, u: Tensor, offset: Tensor, weight: Tensor) -> None:
        super().__init__()
        self.w, self.u, self.offset, self.weight = (nn.Buffer(x.float().contiguous()) for x in (w, u, offset, weight))

    def forward(self, descriptors: Tensor, products: Tensor) -> Tensor:
        """`products` holds u·patch."""
        return descriptors @ self.w + self.weight * find_peak(products - self.offset)


class Gate(nn.Module):
    def __init__(self, statistics: Arrays, config: GateConfig, on_partner: bool = False) -> None:
        super().__init__()
        sums = as_sums(statistics)
        blend = config.blend_of(on_partner)
        w = fit_images(sums, config.ridge) * (1 + FEW / sums["class.positives"])[:, None]
        u, offset = fit_patches(sums, sums["class.prototypes"], BETWEEN)
        level = ((u * sums["class.peaks"]).sum(1) - offset).clamp(min=1)
        self.detector = Detector((1 - blend) * w.T, u.T, offset, blend / level)
        self.on_partner = on_partner

    def forward(self, features: Features) -> Tensor:
        """g [B, C]"""
        tokens = (features.partner if self.on_partner and features.partner else features).tokens
        return self.detector(describe_images(tokens), tokens.patches @ self.detector.u)


def build_gates(statistics: Arrays, config: GateConfig) -> dict[str, Gate]:
    """The main backbone's under "gate" and, on A+B, the other's under "partner"."""
    gates = {"gate": Gate(statistics, config)}
    if partners := take_prefix(PARTNER, statistics):
        gates["partner"] = Gate(partners, config, on_partner=True)
    return gates
