"""Where a task's new prompts start."""

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.text import TextTower
from ddp.compute.batches import sweep
from ddp.compute.parameters import draw_normal
from ddp.methods.prompts.placement import Placement
from ddp.methods.task import Task
from ddp.sections import PromptsConfig

PHRASES = ("a photo containing a", "a photo without a")


def draw_text_prompts(tower: TextTower, config: PromptsConfig, owners: int, random: np.random.Generator) -> Tensor:
    prompts = draw_normal(random, owners, 2, config.length, tower.width)
    if config.text_init == "phrase":
        for polarity, phrase in enumerate(PHRASES):
            words = tower.words(phrase)[-config.length :].cpu()
            prompts[:, polarity, -len(words) :] = words
    return prompts[:, config.polarities]


def draw_class_vectors(placement: Placement, classes: int, random: np.random.Generator) -> Tensor:
    """Nearly equal, so that every margin starts near 0."""
    width = placement.tower.output_width
    vectors = draw_normal(random, 1, 1, width, spread=0.05) + draw_normal(random, classes, 2, width, spread=0.002)
    return vectors[:, placement.config.polarities]


def draw_visual_prompts(placement: Placement, owners: int, mean: Tensor | None, random: np.random.Generator) -> Tensor:
    """Random, or the `mean` patch token with 2% noise and the same for both polarities."""
    config = placement.config
    shape = (len(placement.blocks) if config.attach == "prefix" else 1, config.length, placement.tower.width)
    if mean is None:
        prompts = draw_normal(random, owners, 2, *shape)
    else:
        size = mean.square().mean(-1, keepdim=True).sqrt()
        prompts = (mean[:, None] + size[:, None] * draw_normal(random, owners, 1, *shape)).expand(-1, 2, -1, -1, -1)
    return (prompts if config.attach == "prefix" else prompts[:, :, 0])[:, config.polarities]


@torch.no_grad()
def average_patches(placement: Placement, task: Task) -> Tensor:
    """The task's mean patch token at the input of each block that has a prompt of its own, [blocks, W]."""
    tower = placement.tower
    blocks = placement.blocks if placement.config.attach == "prefix" else placement.blocks[:1]
    total = torch.zeros(len(blocks), tower.width, dtype=torch.float64)
    for _, features in sweep(task.images, task.rows, task.runtime, "mean patch"):
        x = features.values
        for step, index in enumerate(blocks):
            x = tower.blocks[index - 1](x) if step else x
            total[step] += tower.patch_states(x).mean(1).cpu().double().sum(0)
    return (task.runtime.total(total) / len(task.rows)).float()
