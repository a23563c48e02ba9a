"""The gate's score g of every class: about 0 for the background, and about 1 for a typical positive."""

import torch
from torch import Tensor, nn

from ddp.base.arrays import Arrays
from ddp.methods.gate.config import GateConfig
from ddp.methods.gate.detectors import BETWEEN, SHARPNESS, image_detectors, image_features, patch_detectors
from ddp.methods.gate.statistics import as_sums

FEW = 8  # a ridge fit to n positives scores new ones lower than those n; 1 + FEW/n makes up for it


class Gate(nn.Module):
    def __init__(self, statistics: Arrays, config: GateConfig) -> None:
        super().__init__()
        sums = as_sums(statistics)
        w = image_detectors(sums, config.ridge) * (1 + FEW / sums["class.positives"])[:, None]
        u, offset = patch_detectors(sums, sums["class.prototypes"], BETWEEN)
        level = ((u * sums["class.peaks"]).sum(1) - offset).clamp(min=1)
        self.w, self.u = nn.Buffer(w.T.float().contiguous()), nn.Buffer(u.T.float().contiguous())
        self.offset, self.level = nn.Buffer(offset.float()), nn.Buffer(level.float())
        self.blend = config.blend

    def forward(self, tokens: Tensor) -> Tensor:
        """Unprompted unit tokens [B, N, E] → g [B, C]"""
        a = (tokens @ self.u - self.offset)[:, 1:]
        q = (torch.softmax(SHARPNESS * a, 1) * a).sum(1) / self.level
        return (1 - self.blend) * image_features(tokens) @ self.w + self.blend * q
