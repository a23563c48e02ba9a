"""Where a task's new prompts start."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import TextTower
from ddp.compute.batches import Source, sweep
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Encoder
from ddp.methods.prompts.config import PromptsConfig
from ddp.methods.prompts.text import PHRASES, polarities

SPREAD = 0.02


def _normal(random: np.random.Generator, spread: float, *shape: int) -> Tensor:
    return torch.from_numpy(random.normal(0, spread, shape)).float()


def text_prompts(tower: TextTower, config: PromptsConfig, owners: int, random: np.random.Generator) -> Tensor:
    prompts = _normal(random, SPREAD, owners, 2, config.length, tower.width)
    if config.text_init == "phrase":
        for polarity, phrase in enumerate(PHRASES):
            words = tower.words(phrase)[-config.length :].cpu()
            prompts[:, polarity, -len(words) :] = words
    return prompts[:, polarities(config)]


def class_vectors(encoder: Encoder, classes: int, random: np.random.Generator) -> Tensor:
    """Nearly equal, so that every margin starts near 0."""
    width = encoder.tower.output_width
    vectors = _normal(random, 0.05, 1, 1, width) + _normal(random, 0.002, classes, 2, width)
    return vectors[:, polarities(encoder.config)]


def visual_prompts(encoder: Encoder, owners: int, mean: Tensor | None, random: np.random.Generator) -> Tensor:
    """Random, or the `mean` patch token with 2% noise and the same for both polarities."""
    config = encoder.config
    shape = (len(encoder.blocks) if config.attach == "prefix" else 1, config.length, encoder.tower.width)
    if mean is None:
        prompts = _normal(random, SPREAD, owners, 2, *shape)
    else:
        size = mean.square().mean(-1, keepdim=True).sqrt()
        prompts = (mean[:, None] + size[:, None] * _normal(random, SPREAD, owners, 1, *shape)).expand(-1, 2, -1, -1, -1)
    return (prompts if config.attach == "prefix" else prompts[:, :, 0])[:, polarities(config)]


@torch.no_grad()
def mean_patches(encoder: Encoder, source: Source, rows: Sequence[int], runtime: Runtime) -> Tensor:
    """The task's mean patch token at the input of each block that has a prompt of its own, [blocks, W]."""
    blocks = encoder.blocks if encoder.config.attach == "prefix" else encoder.blocks[:1]
    total = torch.zeros(len(blocks), encoder.tower.width, dtype=torch.float64)
    for _, data in sweep(source, rows, runtime, "mean patch"):
        x = encoder.features(data)
        for step, index in enumerate(blocks):
            x = encoder.tower.blocks[index - 1](x) if step else x
            total[step] += x[:, 1:].mean(1).cpu().double().sum(0)
    return (runtime.total(total) / len(rows)).float()
