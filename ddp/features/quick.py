"""Whether a tower's blocks run with 8-bit products, when features may be a little inexact."""

import logging
import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ddp.backbone.towers import ImageTower
from ddp.features.probe import read_probe

log = logging.getLogger(__name__)

DOT_PRODUCTS = ("avx512_vnni", "avx_vnni", "dot")  # without one of these, 8-bit sums are slow or overflow
LEAST_COSINE = 0.97  # the mean over the probe's tokens, between 8-bit and exact ones
MOST_WEIGHTS = 1.9e9  # a graph is one message, of at most 2 GB

RunBlocks = Callable[[Tensor], Tensor]
_chosen: WeakKeyDictionary[ImageTower, RunBlocks] = WeakKeyDictionary()
_choosing = threading.Lock()


def has_dot_products() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in DOT_PRODUCTS)


def _suits(tower: ImageTower) -> bool:
    weight = tower.conv.weight
    weights = sum(values.numel() for values in tower.blocks.buffers())
    return weight.is_cpu and weight.dtype == torch.float32 and weights < MOST_WEIGHTS and has_dot_products()


@torch.no_grad()
def _choose(tower: ImageTower) -> RunBlocks:
    if not _suits(tower):
        return tower.blocks

    from ddp.backbone.eight_bit import EightBitBlocks  # importing onnx takes a second

    blocks = EightBitBlocks(tower.blocks, tower.length, tower.width)
    x = tower.embed(torch.from_numpy(read_probe(tower.size))[None])
    cosines = (tower.tokens(blocks(x)).every * tower.tokens(tower.blocks(x)).every).sum(-1)
    if cosines.mean() >= LEAST_COSINE:
        return blocks
    log.info("8-bit products would change this backbone's features too much, so it runs in fp32.")
    return tower.blocks


def choose_blocks(tower: ImageTower) -> RunBlocks:
    """All of them, in 8 bits where the processor and the backbone allow it. A tower is converted once."""
    with _choosing:
        if tower not in _chosen:
            _chosen[tower] = _choose(tower)
        return _chosen[tower]
