"""The frozen image and text towers. They compute what open_clip's do, from the same weights."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.layers import Blocks, Linear, Norm, Weights, below
from ddp.backbone.spec import BackboneSpec, TowerSpec
from ddp.base.errors import DDPError


class ImageTower(nn.Module):
    def __init__(self, weights: Weights, spec: BackboneSpec, dtype: torch.dtype) -> None:
        super().__init__()
        self.width, _, self.patch, _ = weights["conv1.weight"].shape
        self.size, self.side = spec.image_size, spec.image_size // self.patch
        self.tokens = 1 + self.side**2
        self.mean, self.std = nn.Buffer(255 * torch.tensor(spec.mean)), nn.Buffer(255 * torch.tensor(spec.std))
        self.patches = Linear(weights["conv1.weight"].permute(0, 2, 3, 1).flatten(1), None, dtype)
        self.class_token = nn.Buffer(weights["class_embedding"])
        self.positions = nn.Buffer(weights["positional_embedding"])
        self.ln_pre = Norm(weights, "ln_pre", spec.image.eps) if "ln_pre.weight" in weights else nn.Identity()
        self.blocks = Blocks(weights, spec.image, dtype)
        self.ln_post = Norm(weights, "ln_post", spec.image.eps)
        self.proj = Linear(weights["proj"].T, None, dtype) if "proj" in weights else nn.Identity()
        self.output_width = weights["proj"].shape[1] if "proj" in weights else self.width

    def positioned(self, pixels: Tensor) -> Tensor:
        """RGB from 0 to 255, [B, size, size, 3] → the class token and the patches with their positions, [B, N, W]"""
        grid = ((pixels - self.mean) / self.std).reshape(-1, self.side, self.patch, self.side, self.patch * 3)
        patches = self.patches(grid.transpose(2, 3).flatten(3).flatten(1, 2)).float()
        return torch.cat([self.class_token.expand(patches.shape[0], 1, -1), patches], 1) + self.positions

    def embed(self, pixels: Tensor) -> Tensor:
        """The first block's input."""
        return self.ln_pre(self.positioned(pixels))

    def project(self, x: Tensor) -> Tensor:
        """The last block's output [..., W] → unit vectors [..., E]"""
        return F.normalize(self.proj(self.ln_post(x)).float(), dim=-1)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.project(self.blocks(self.embed(pixels)))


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
        self.checkpoint, self.spec, self.device, self.dtype = checkpoint, checkpoint.spec, device, dtype
        self.image = ImageTower(below(checkpoint.weights, "visual."), self.spec, dtype).to(device)
        self._text: TextTower | None = None

    def text_tower(self, needed_by: str) -> TextTower:
        if self.spec.text is None:
            raise DDPError(
                f"{needed_by} needs a text tower, and the backbone {self.spec.name} has none. "
                "Use clip-b16 or another open_clip checkpoint."
            )
        self._text = self._text or TextTower(self.checkpoint.weights, self.spec.text, self.dtype).to(self.device)
        return self._text
