"""Attention pooling over an image's patches, and a linear head. The weights are named arrays."""

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.base.arrays import Arrays
from ddp.compute.optimizers import Tensors
from ddp.methods.baselines.config import Pooling

QUERIES = 16
SUMMARY_WEIGHT = 0.3  # beside a class's own pooling
PRIOR = -3.0  # a new class's logit


def grown(earlier: Arrays, classes: int, width: int, pooling: Pooling, seed: int) -> Arrays:
    """With rows for so many more classes."""
    if pooling == "class":
        shared = {}
        shapes = {"class.patch": (width,), "class.summary": (width,), "class.bias": ()}
    else:
        shared = {"queries": np.random.default_rng(seed).normal(0, 0.5 * width**-0.5, (QUERIES, width)).astype("f4")}
        shapes = {"class.head": ((1 + QUERIES) * width,), "class.bias": ()}
    rows = {name: np.zeros((classes, *shape), np.float32) for name, shape in shapes.items()}
    if not earlier:
        return shared | rows
    return earlier | {name: np.concatenate([earlier[name], new]) for name, new in rows.items()}


def on_device(network: Arrays, device: torch.device) -> Tensors:
    return {name: torch.tensor(array, device=device) for name, array in network.items()}


def logits(network: Tensors, tokens: Tokens) -> Tensor:
    """[B, classes]"""
    scale = tokens.every.shape[-1] ** 0.5  # which gives unit vectors values of about 1
    if "queries" in network:
        attention = (scale * (tokens.patches @ network["queries"].T)).softmax(1)
        pooled = (attention.mT @ tokens.patches).flatten(1) / QUERIES**0.5
        evidence = scale * torch.cat([tokens.summary, pooled], 1) @ network["class.head"].T
    else:
        answers = scale * (tokens.patches @ network["class.patch"].T)
        whole = scale * (tokens.summary @ network["class.summary"].T)
        evidence = (answers.softmax(1) * answers).sum(1) + SUMMARY_WEIGHT * whole
    return evidence + network["class.bias"] + PRIOR
