"""The frozen image tower, and the backbone that holds it with its text tower."""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.heads import ClassTokenHead, PoolingHead
from ddp.backbone.layers import Blocks, Linear, Norm, Weights
from ddp.backbone.spec import BackboneSpec
from ddp.backbone.text import CausalTextTower, PaddedTextTower, TextTower
from ddp.base.arrays import take_prefix


class Tokens(NamedTuple):
    """Unit vectors of width E: one that sums up the image, and one for each of its P patches."""

    every: Tensor  # [..., 1 + P, E], for a method that treats all alike
    grid: tuple[int, int]  # the patches' rows and columns

    @property
    def summary(self) -> Tensor:
        """[..., E]"""
        return self.every[..., 0, :]

    @property
    def patches(self) -> Tensor:
        """[..., P, E], row by row."""
        return self.every[..., 1:, :]

    def on_grid(self, values: Tensor) -> Tensor:
        """From a value for every token, [..., 1 + P], to the patches', [..., rows, columns]"""
        return values[..., 1:].unflatten(-1, self.grid)


class ImageTower(nn.Module):
    """Between the blocks an image is `length` states of width W. Only this class knows which of them is what."""

    def __init__(self, weights: Weights, spec: BackboneSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.width, _, self.patch, _ = weights["conv1.weight"].shape
        self.size = spec.image_size
        self.side = spec.image_size // self.patch
        self.grid = (self.side, self.side)
        self.mean = nn.Buffer(255 * torch.tensor(spec.mean))
        self.std = nn.Buffer(255 * torch.tensor(spec.std))
        self.conv = Linear(weights["conv1.weight"].permute(0, 2, 3, 1).flatten(1), None, dtype)
        positions = weights["positional_embedding"]
        leading = positions[:0]  # what stands before the patches, with its positions
        if "class_embedding" in weights:
            leading = torch.cat([weights["class_embedding"] + positions[:1], weights.get("registers", leading)])
        self.leading = nn.Buffer(leading)
        # The class token, and its position. They are zeros on a backbone without one.
        self.class_token = nn.Buffer(weights.get("class_embedding", torch.zeros(self.width)))
        self.class_position = nn.Buffer(positions[0] if len(leading) else torch.zeros(self.width))
        self.positions = nn.Buffer(positions[-(self.side**2) :])
        self.length = len(leading) + self.side**2
        self.ln_pre = Norm(weights, "ln_pre", spec.image.eps) if "ln_pre.weight" in weights else nn.Identity()
        self.blocks = Blocks(weights, spec.image, dtype)
        self.ln_post = Norm(weights, "ln_post", spec.image.eps)
        pooling = take_prefix("head.", weights)
        self.head = PoolingHead(pooling, spec.image, dtype) if pooling else ClassTokenHead(weights, dtype)
        self.output_width = self.head.width

    def embed(self, pixels: Tensor, appended: Tensor | None = None) -> Tensor:
        """RGB from 0 to 255, [B, size, size, 3] → the first block's input, followed by `appended` [(B,) L, W]."""
        grid = ((pixels - self.mean) / self.std).reshape(-1, self.side, self.patch, self.side, self.patch * 3)
        patches = self.conv(grid.transpose(2, 3).flatten(3).flatten(1, 2)).float()
        x = patches + self.positions
        if len(self.leading):
            x = torch.cat([self.leading.expand(x.shape[0], -1, -1), x], 1)
        if appended is not None:
            x = torch.cat([x, appended.expand(x.shape[0], -1, -1)], 1)
        return self.ln_pre(x)

    def patch_states(self, x: Tensor) -> Tensor:
        """Any block's input [..., length, W] → [..., P, W]"""
        return x[..., -(self.side**2) :, :]

    def embedding(self, x: Tensor) -> Tensor:
        """The last block's output [B, length, W] → the summary before it is normalised, [B, E]"""
        return self.head.summary(self.ln_post(x)).float()

    def tokens(self, x: Tensor) -> Tokens:
        """From the last block's output [..., length, W]."""
        return Tokens(F.normalize(self.head(self.ln_post(x)).float(), dim=-1), self.grid)

    def forward(self, pixels: Tensor) -> Tokens:
        return self.tokens(self.blocks(self.embed(pixels)))


class Backbone:
    """The text tower is built on demand: scoring needs only the constants that it once gave."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        partner: Checkpoint | None = None,
    ) -> None:
        self.partner = Backbone(partner, device, dtype) if partner else None  # the second backbone of A+B
        self.checkpoint = checkpoint
        self.spec = checkpoint.spec
        self.device = device
        self.dtype = dtype
        self.image = ImageTower(take_prefix("visual.", checkpoint.weights), self.spec, dtype).to(device)

    @cached_property
    def text(self) -> TextTower:
        return self._build_text_tower(self.dtype)

    @cached_property
    def exact_text(self) -> TextTower:
        """In fp32 whatever the precision. In bf16, the gradient of a text prompt is off by 7% on CLIP."""
        return self.text if self.dtype == torch.float32 else self._build_text_tower(torch.float32)

    def _build_text_tower(self, dtype: torch.dtype) -> TextTower:
        spec = self.spec.require_text("This method")
        weights = self.checkpoint.all_weights()
        if self.spec.tokenizer:
            return PaddedTextTower(weights, spec, self.spec.tokenizer, dtype).to(self.device)
        return CausalTextTower(weights, spec, dtype).to(self.device)
