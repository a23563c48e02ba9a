"""CODA-Prompt (Smith et al., CVPR 2023): a block's prefix is a sum of components, which the image weights.

Each component has a prompt P, a key K and a weighting A of the query's features. They are [components, blocks, values].
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.compute.parameters import Tensors, draw_normal
from ddp.features.encoder import Features
from ddp.methods.rivals.config import CodaConfig
from ddp.methods.rivals.prompted import Prompted
from ddp.methods.task import Task

TITLE = "CODA-Prompt"
INPUT = 1
Config = CodaConfig
PARTS = ("task.P", "task.K", "task.A")


def orthonormalise(earlier: Tensor, new: Tensor) -> Tensor:
    """Gram–Schmidt within each block. Past the number of their dimensions, vectors are only normalised."""
    every = torch.cat([earlier, new])
    basis = torch.linalg.qr(every.permute(1, 2, 0)).Q.permute(2, 0, 1)
    return torch.cat([basis, F.normalize(every[len(basis) :], dim=-1)])[len(earlier) :]


class Method(Prompted[CodaConfig]):
    def start(self, earlier: Tensors, task: Task, random: np.random.Generator) -> Tensors:
        count = max(1, self.config.pool // task.total)
        sizes = (self.config.length * 2 * self.tower.width, self.tower.output_width, self.tower.output_width)
        components = {}
        for name, size in zip(PARTS, sizes, strict=True):
            new = draw_normal(random, count, self.prefixed_blocks, size)
            components[name] = orthonormalise(earlier.get(name, new[:0]).cpu(), new)
        return components

    def encode(self, parameters: Tensors, features: Features, training: bool) -> Tensor:
        """A block's prefix is Σₘ cos(q ⊙ Aₘ, Kₘ) · Pₘ, where q is the image's unprompted summary."""
        prompts, keys, weightings = (parameters[name] for name in PARTS)
        queries = features.tokens.summary[:, None, None] * weightings
        weights = F.cosine_similarity(queries, keys, dim=-1)
        prefixes = torch.einsum("bmk,mkv->kbv", weights, prompts).unflatten(-1, (self.config.length, -1))
        return self.tower.embedding(self.tower.blocks.run_with_prefixes(features.values, prefixes.unbind()))

    def penalise(self, parameters: Tensors, features: Features) -> Tensor | float:
        """Σ mean((MMᵀ − I)²) over the blocks, for each M of P, K and A."""
        if not self.config.orthogonality:
            return 0
        products = torch.cat([torch.einsum("mkv,nkv->kmn", parameters[name], parameters[name]) for name in PARTS])
        identity = torch.eye(products.shape[1], device=products.device)
        return self.config.orthogonality * (products - identity).square().mean((1, 2)).sum()
