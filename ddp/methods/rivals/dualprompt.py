"""DualPrompt (Wang et al., ECCV 2022): general prefixes that all tasks train, and one task's expert prefixes."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ddp.compute.parameters import Tensors
from ddp.features.encoder import Features
from ddp.methods.rivals.config import DualPromptConfig
from ddp.methods.rivals.prompted import Prompted, draw_uniform
from ddp.methods.task import Task

TITLE = "DualPrompt"
INPUT = 1
Config = DualPromptConfig
GENERAL_BLOCKS = 2  # the next ones have the experts


class Method(Prompted[DualPromptConfig]):
    def start(self, earlier: Tensors, task: Task, random: np.random.Generator) -> Tensors:
        """A new expert copies the last one."""
        width = 2 * self.tower.width
        expert = draw_uniform(random, 1, self.prefixed_blocks - GENERAL_BLOCKS, self.config.expert_length, width)
        return {
            "general": draw_uniform(random, GENERAL_BLOCKS, self.config.general_length, width),
            "task.experts": earlier["task.experts"][-1:] if earlier else expert,
            "task.keys": draw_uniform(random, 1, self.tower.output_width),
        }

    def _compare_keys(self, parameters: Tensors, features: Features) -> Tensor:
        """The cosine of each image's unprompted summary with each task's key, [B, T]"""
        return features.tokens.summary @ F.normalize(parameters["task.keys"], dim=-1).T

    def encode(self, parameters: Tensors, features: Features, training: bool) -> Tensor:
        """Training uses the task's own expert. Afterwards the nearest key picks one, for all classes."""
        experts = parameters["task.experts"]
        experts = experts[-1:] if training else experts[self._compare_keys(parameters, features).argmax(1)]
        prefixes = [*parameters["general"].split(1), *experts.unbind(1)]
        return self.tower.embedding(self.tower.blocks.run_with_prefixes(features.values, prefixes))

    def penalise(self, parameters: Tensors, features: Features) -> Tensor:
        return -self.config.pull * self._compare_keys(parameters, features)[:, -1]
