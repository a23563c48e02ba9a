"""Scoring images with the prompts of a bank."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp.compute.acceleration import Compiled
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.data.images import read_image
from ddp.features.encoder import Encoder, Features
from ddp.features.images import Images
from ddp.features.tiles import cut_views
from ddp.methods.prompts.ablations import compare_tokens, encode_tokens
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.chunks import count_operations, cut_chunks
from ddp.methods.prompts.placement import Placement
from ddp.sections import PromptsConfig


def score_pairs(
    placement: Placement, x: Tensor, qkv: Tensor | None, visual: Tensor | None, t: Tensor
) -> tuple[Tensor, Tensor]:
    return compare_tokens(placement.config, encode_tokens(placement, x, qkv, visual), t)


class BankScorer:
    def __init__(self, placement: Placement, bank: Bank, runtime: Runtime, compile: bool = False) -> None:
        self.placement = placement
        self.runtime = runtime
        self.owners = bank.owners.tolist()
        self.vectors = torch.tensor(bank.arrays["vectors"], device=runtime.device)
        self.visual = torch.tensor(bank.arrays["visual"], device=runtime.device) if placement.config.visual else None
        # Classes that can be scored in one go: all, unless each task has a visual prompt of its own.
        apart = bank.tasks if self.visual is not None and bank.sharing == "task" else [bank.classes]
        self.groups = [slice(*ends) for ends in pairwise(accumulate(map(len, apart), initial=0))]
        self.score_pairs = Compiled(score_pairs, compile)

    def _score(self, x: Tensor, qkv: Tensor | None, classes: slice) -> tuple[Tensor, Tensor]:
        owners = slice(self.owners[classes.start], self.owners[classes.stop - 1] + 1)
        visual = None if self.visual is None else self.visual[owners]
        return self.score_pairs(self.placement, x, qkv, visual, self.vectors[classes])

    @torch.no_grad()
    def __call__(self, features: Features) -> tuple[Tensor, Tensor]:
        """s [B, C, 2] and the activation maps [B, C, rows, columns]"""
        x = features.values
        s = x.new_empty(len(x), len(self.owners), 2)
        maps = x.new_empty(len(x), len(self.owners), *self.placement.encoder.grid)
        qkv = self.placement.share_qkv(x)
        for group in self.groups:
            count = group.stop - group.start
            for rows, part in cut_chunks(self.placement, len(x), count, self.runtime, training=False):
                classes = slice(group.start + part.start, group.start + part.stop)
                known = None if qkv is None else qkv[rows]
                s[rows, classes], maps[rows, classes] = self._score(x[rows], known, classes)
        return s, maps

    def score_at_once(self, features: Features) -> Tensor:
        """s without chunks."""
        x = features.values
        qkv = self.placement.share_qkv(x)
        parts = [self._score(x, qkv, classes)[0] for classes in self.groups]
        return torch.cat(parts, 1)

    @torch.no_grad()
    def score_screened(self, features: Features, wanted: Tensor) -> Tensor:
        """s of the pairs in `wanted` [B, C], and NaN elsewhere. Only they get prompted passes of their own."""
        if self.visual is None or self.placement.config.sharing != "class":
            return self(features)[0].masked_fill(~wanted[..., None], torch.nan)
        x = features.values
        s = x.new_full((*wanted.shape, 2), torch.nan)
        qkv = self.placement.share_qkv(x)
        for column, chosen in enumerate(wanted.T.cpu()):
            images = chosen.nonzero()[:, 0].to(x.device)
            classes = slice(column, column + 1)
            for part, _ in cut_chunks(self.placement, len(images), 1, self.runtime, training=False):
                rows = images[part]
                known = None if qkv is None else qkv[rows]
                s[rows, classes] = self._score(x[rows], known, classes)[0]
        return s


def score_rows(config: PromptsConfig, bank: Bank, images: Images, rows: Sequence[int], runtime: Runtime) -> np.ndarray:
    """s [rows, C, 2]"""
    placement = Placement(images.encoder, config)
    compile = runtime.compiles(count_operations(placement, len(rows), len(bank.arrays.get("visual", ()))))
    scorer = BankScorer(placement, bank, runtime, compile)
    shape = (len(bank.classes), 2)
    return map_rows(
        lambda features: scorer(features)[0],
        replace(images.each()[0], compile=compile),
        rows,
        shape,
        runtime,
        "scoring",
    )


@torch.no_grad()
def encode_patches(encoder: Encoder, image: Path, runtime: Runtime) -> Features:
    """Of one image, with its patches even where the encoder keeps regions, which have no place in a picture."""
    views = read_image(image, lambda whole: cut_views(whole, encoder.tower.size, encoder.tiles))
    return replace(encoder, regions=None).features(*(runtime.to_device(torch.tensor(array)[None]) for array in views))


def map_activations(config: PromptsConfig, bank: Bank, features: Features, runtime: Runtime) -> np.ndarray:
    """Of the first image, [C, rows, columns]"""
    _, maps = BankScorer(Placement(features.encoder, config), bank, runtime)(features)
    return maps[0].numpy(force=True)
