"""The frozen image and text towers. They compute what open_clip's do, from the same weights."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.layers import Blocks, Linear, Norm, Weights, with_prefix
from ddp.backbone.spec import BackboneSpec, TowerSpec
from ddp.backbone.tokens import Tokens
from ddp.base.errors import DDPError


class ImageTower(nn.Module):
    """Between the blocks an image is `length` states of width W. Only this class knows which of them is what."""

    def __init__(self, weights: Weights, spec: BackboneSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.width, _, self.patch, _ = weights["conv1.weight"].shape
        self.size = spec.image_size
        self.side = spec.image_size // self.patch
        self.grid = (self.side, self.side)
        self.length = 1 + self.side**2
        self.mean = nn.Buffer(255 * torch.tensor(spec.mean))
        self.std = nn.Buffer(255 * torch.tensor(spec.std))
        self.conv = Linear(weights["conv1.weight"].permute(0, 2, 3, 1).flatten(1), None, dtype)
        self.class_token = nn.Buffer(weights["class_embedding"])
        self.positions = nn.Buffer(weights["positional_embedding"])
        self.ln_pre = Norm(weights, "ln_pre", spec.image.eps) if "ln_pre.weight" in weights else nn.Identity()
        self.blocks = Blocks(weights, spec.image, dtype)
        self.ln_post = Norm(weights, "ln_post", spec.image.eps)
        self.proj = Linear(weights["proj"].T, None, dtype) if "proj" in weights else nn.Identity()
        self.output_width = weights["proj"].shape[1] if "proj" in weights else self.width

    def embed(self, pixels: Tensor, appended: Tensor | None = None) -> Tensor:
        """RGB from 0 to 255, [B, size, size, 3] → the first block's input, followed by `appended` [L, W]."""
        grid = ((pixels - self.mean) / self.std).reshape(-1, self.side, self.patch, self.side, self.patch * 3)
        patches = self.conv(grid.transpose(2, 3).flatten(3).flatten(1, 2)).float()
        x = torch.cat([self.class_token.expand(patches.shape[0], 1, -1), patches], 1) + self.positions
        if appended is not None:
            x = torch.cat([x, appended.expand(x.shape[0], -1, -1)], 1)
        return self.ln_pre(x)

    def patch_states(self, x: Tensor) -> Tensor:
        """Any block's input [..., length, W] → [..., P, W]"""
        return x[..., -(self.side**2) :, :]

    def embedding(self, x: Tensor) -> Tensor:
        """The last block's output [B, length, W] → the summary before it is normalised, [B, E]"""
        return self.proj(self.ln_post(x[:, 0])).float()

    def tokens(self, x: Tensor) -> Tokens:
        """From the last block's output [..., length, W]."""
        return Tokens(F.normalize(self.proj(self.ln_post(x)).float(), dim=-1), self.grid)

    def forward(self, pixels: Tensor) -> Tokens:
        return self.tokens(self.blocks(self.embed(pixels)))


@cache
def _tokenizer() -> Any:
    from open_clip import SimpleTokenizer

    return SimpleTokenizer()


class TextTower(nn.Module):
    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.vocabulary = nn.Buffer(weights["token_embedding.weight"])
        self.positions = nn.Buffer(weights["positional_embedding"])
        self.width = self.positions.shape[1]
        self.blocks = Blocks(weights, spec, dtype, causal=True)
        self.ln_final = Norm(weights, "ln_final", spec.eps)
        self.proj = Linear(weights["text_projection"].T, None, dtype)

    def words(self, text: str) -> Tensor:
        """The embeddings of a phrase, [tokens, W]."""
        return self.vocabulary[_tokenizer().encode(text)]

    def sentences(self, texts: Sequence[str], context: int = 0) -> tuple[Tensor, Tensor]:
        """`[start] text [end]` embedded, [n, T, W], and where each ends. The tower is causal, so T is the longest."""
        tokenizer = _tokenizer()
        rows = [[tokenizer.sot_token_id, *tokenizer.encode(text), tokenizer.eot_token_id] for text in texts]
        longest = max(map(len, rows))
        if longest + context > len(self.positions):
            text = texts[[len(row) for row in rows].index(longest)]
            raise DDPError(
                f"{text!r} takes {longest} tokens and its prompt {context}, past the text tower's limit of "
                f"{len(self.positions)}. Shorten the name or the prompt."
            )
        ids = torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=self.positions.device)
        return self.vocabulary[ids], torch.tensor([len(row) - 1 for row in rows], device=ids.device)

    def positioned(self, sentences: Tensor, context: Tensor | None = None) -> Tensor:
        """The first block's input, with `context` [n, L, W] after `[start]`."""
        x = sentences if context is None else torch.cat([sentences[:, :1], context, sentences[:, 1:]], 1)
        return x + self.positions[: x.shape[1]]

    def read(self, x: Tensor, ends: Tensor) -> Tensor:
        """The last block's output at `ends`, projected. [n, E]"""
        return self.proj(self.ln_final(x.take_along_dim(ends[:, None, None], 1)[:, 0])).float()

    def forward(self, sentences: Tensor, ends: Tensor, context: Tensor | None = None) -> Tensor:
        x = self.blocks(self.positioned(sentences, context))
        return F.normalize(self.read(x, ends if context is None else ends + context.shape[1]), dim=-1)


class Backbone:
    """The text tower is built on demand: scoring needs only the constants that it once gave."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.checkpoint = checkpoint
        self.spec = checkpoint.spec
        self.device = device
        self.dtype = dtype
        self.image = ImageTower(with_prefix(checkpoint.weights, "visual."), self.spec, dtype).to(device)

    @cached_property
    def text(self) -> TextTower:
        return TextTower(self.checkpoint.weights, self.spec.require_text("This method"), self.dtype).to(self.device)
