"""MULTI-LANE (De Min et al., CoLLAs 2024): each task has a lane of its own beside the frozen pass of the image.

A lane is one token c. In every block it attends to a few summaries of the image's tokens, which its selectors S make.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.compute.parameters import Tensors, draw_normal
from ddp.features.encoder import Features
from ddp.methods.rivals.config import MultiLaneConfig
from ddp.methods.rivals.prompted import Prompted
from ddp.methods.task import Task

TITLE = "MULTI-LANE"
INPUT = 1
Config = MultiLaneConfig


class Method(Prompted[MultiLaneConfig]):
    @property
    def width(self) -> int:
        return self.tower.width

    def start(self, earlier: Tensors, task: Task, random: np.random.Generator) -> Tensors:
        """A new lane copies the last one."""
        if earlier:
            return {name: earlier[name][-1:] for name in ("task.selectors", "task.prefixes")}
        length = self.config.length
        spread = (length * self.width) ** -0.5
        prefixes = draw_normal(random, 1, self.prefixed_blocks, length, 2 * self.width, spread=spread / task.total**0.5)
        return {"task.selectors": draw_normal(random, 1, length, self.width, spread=spread), "task.prefixes": prefixes}

    def _run_lane(self, features: Features, selectors: Tensor, prefixes: Tensor) -> Tensor:
        tower = self.tower
        c = tower.ln_pre(tower.class_token).expand(len(features.values), 1, -1)
        for index, x in enumerate(features.block_inputs):
            block = tower.blocks[index]
            tokens = block.ln_1(x)
            queries = block.ln_1(selectors)
            summaries = torch.softmax(queries @ tokens.mT / self.width**0.5, -1) @ tokens
            prefix = prefixes[index] if index < len(prefixes) else prefixes[0, :0]
            c = block.add_mlp(c + block.attend_from_first(torch.cat([block.ln_1(c), summaries], 1), prefix))
            selectors = block.add_mlp(selectors + queries)
        return F.normalize(tower.ln_post(c[:, 0]), dim=-1)

    def encode(self, parameters: Tensors, features: Features, training: bool) -> Tensor:
        """Each lane's token at unit length. A lane scores only its own task's classes, so those never change."""
        lanes = list(zip(parameters["task.selectors"], parameters["task.prefixes"], strict=True))
        if training:
            return self._run_lane(features, *lanes[-1])
        return torch.stack([self._run_lane(features, *lane) for lane in lanes], 1)
