"""L2P (Wang et al., CVPR 2022): an image chooses some prompts from one pool, and they join its tokens."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ddp.compute.parameters import Tensors
from ddp.features.encoder import Features
from ddp.methods.rivals.config import L2pConfig
from ddp.methods.rivals.prompted import Prompted, draw_uniform
from ddp.methods.task import Task

TITLE = "L2P"
INPUT = "pixels"
Config = L2pConfig


class Method(Prompted[L2pConfig]):
    @property
    def width(self) -> int:
        return self.tower.width

    def start(self, earlier: Tensors, task: Task, random: np.random.Generator) -> Tensors:
        return {
            "prompts": draw_uniform(random, self.config.pool, self.config.length, self.tower.width),
            "keys": draw_uniform(random, self.config.pool, self.tower.output_width),
        }

    def _choose(self, parameters: Tensors, features: Features) -> tuple[Tensor, Tensor]:
        """The cosines of the keys that lie nearest to each image's unprompted summary, and their rows."""
        cosines = features.tokens.summary @ F.normalize(parameters["keys"], dim=-1).T
        return cosines.topk(min(self.config.chosen, self.config.pool))

    def encode(self, parameters: Tensors, features: Features, training: bool) -> Tensor:
        """The mean of the prompts' outputs. Attention knows no order, so they may stand after the patches."""
        assert features.pixels is not None
        tower = self.tower
        _, rows = self._choose(parameters, features)
        prompts = parameters["prompts"][rows].flatten(1, 2) + tower.class_position
        x = tower.blocks(tower.embed(features.pixels, prompts))
        return tower.ln_post(x[:, tower.length :]).mean(1)

    def penalise(self, parameters: Tensors, features: Features) -> Tensor:
        cosines, _ = self._choose(parameters, features)
        return -self.config.pull * cosines.sum(1)
