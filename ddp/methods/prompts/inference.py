"""Scoring images with the prompts of a bank."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from ddp.compute.batches import Source, map_rows
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Encoder
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.chunks import Compiled, chunks, operations
from ddp.methods.prompts.scorer import first_qkv, similarities


class BankScorer:
    def __init__(self, encoder: Encoder, bank: Bank, runtime: Runtime, compile: bool = False) -> None:
        self.encoder, self.runtime, self.owners = encoder, runtime, bank.owners.tolist()
        self.vectors = torch.tensor(bank.arrays["vectors"], device=runtime.device)
        self.visual = torch.tensor(bank.arrays["visual"], device=runtime.device) if encoder.config.visual else None
        # Classes that can be scored in one go: all, unless each task has a visual prompt of its own.
        apart = bank.tasks if self.visual is not None and bank.sharing == "task" else [bank.classes]
        self.groups = [slice(*ends) for ends in pairwise(accumulate(map(len, apart), initial=0))]
        self.similarities = Compiled(similarities, compile)

    def visual_of(self, classes: slice) -> Tensor | None:
        return (
            None if self.visual is None else self.visual[self.owners[classes.start] : self.owners[classes.stop - 1] + 1]
        )

    @torch.no_grad()
    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """s [B, C, 2] and the activation maps [B, C, N]"""
        images, tokens, _ = features.shape
        s, w = (features.new_empty(images, len(self.owners), size) for size in (2, tokens))
        qkv = first_qkv(self.encoder, features)
        for group in self.groups:
            for rows, part in chunks(self.encoder, images, group.stop - group.start, self.runtime, training=False):
                classes = slice(group.start + part.start, group.start + part.stop)
                known = None if qkv is None else qkv[rows]
                s[rows, classes], w[rows, classes] = self.similarities(
                    self.encoder, features[rows], known, self.visual_of(classes), self.vectors[classes]
                )
        return s, w

    @torch.no_grad()
    def screened(self, features: Tensor, wanted: Tensor) -> Tensor:
        """s of the pairs in `wanted` [B, C], and NaN elsewhere. Only they get prompted passes of their own."""
        if self.visual is None or self.encoder.config.sharing != "class":
            return self(features)[0].masked_fill(~wanted[..., None], torch.nan)
        s = features.new_full((*wanted.shape, 2), torch.nan)
        qkv = first_qkv(self.encoder, features)
        for column, chosen in enumerate(wanted.T.cpu()):
            images, classes = chosen.nonzero()[:, 0].to(features.device), slice(column, column + 1)
            for part, _ in chunks(self.encoder, len(images), 1, self.runtime, training=False):
                rows = images[part]
                known = None if qkv is None else qkv[rows]
                s[rows, classes] = similarities(
                    self.encoder, features[rows], known, self.visual[classes], self.vectors[classes]
                )[0]
        return s


def score_rows(encoder: Encoder, bank: Bank, source: Source, rows: Sequence[int], runtime: Runtime) -> np.ndarray:
    """s [rows, C, 2]"""
    compile = runtime.compiles(operations(encoder, len(rows), len(bank.arrays.get("visual", ()))))
    scorer, features = BankScorer(encoder, bank, runtime, compile), Compiled(encoder.features, compile)
    return map_rows(lambda data: scorer(features(data))[0], source, rows, (len(bank.classes), 2), runtime, "scoring")
