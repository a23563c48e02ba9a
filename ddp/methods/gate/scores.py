"""The gate's score g of every class: about 0 for the background, and about 1 for a typical positive."""

import torch
from torch import Tensor, nn

from ddp.base.arrays import Arrays
from ddp.features.encoder import Features
from ddp.methods.gate.config import GateConfig
from ddp.methods.gate.detectors import BETWEEN, PEAK_SHARPNESS, as_sums, descriptor, image_detectors, patch_detectors
from ddp.methods.gate.pair import apart

FEW = 8  # a ridge fit to n positives scores new ones lower than those n; 1 + FEW/n makes up for it


class Gate(nn.Module):
    def __init__(self, statistics: Arrays, config: GateConfig, on_partner: bool = False) -> None:
        super().__init__()
        sums = as_sums(statistics)
        w = image_detectors(sums, config.ridge) * (1 + FEW / sums["class.positives"])[:, None]
        u, offset = patch_detectors(sums, sums["class.prototypes"], BETWEEN)
        level = ((u * sums["class.peaks"]).sum(1) - offset).clamp(min=1)
        self.w = nn.Buffer(w.T.float().contiguous())
        self.u = nn.Buffer(u.T.float().contiguous())
        self.offset = nn.Buffer(offset.float())
        self.level = nn.Buffer(level.float())
        self.blend = config.blend_of(on_partner)
        self.on_partner = on_partner

    def forward(self, features: Features) -> Tensor:
        """g [B, C]"""
        tokens = (features.partner if self.on_partner and features.partner else features).tokens
        a = tokens.patches @ self.u - self.offset
        q = (torch.softmax(PEAK_SHARPNESS * a, 1) * a).sum(1) / self.level
        return (1 - self.blend) * descriptor(tokens) @ self.w + self.blend * q


def gates_of(statistics: Arrays, config: GateConfig) -> dict[str, Gate]:
    """The main backbone's under "gate" and, on A+B, the other's under "partner"."""
    return {name: Gate(own, config, on_partner=name == "partner") for name, own in apart(statistics).items()}
