"""The frozen text towers: CLIP's causal one, and SigLIP's, which reads a sentence padded to its whole length."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.checkpoint import TOKENIZER
from ddp.backbone.layers import Blocks, Linear, Norm, Weights
from ddp.backbone.spec import TokenizerSpec, TowerSpec
from ddp.base.errors import DDPError

CLIP_WORD_SPREAD = 0.02


class TextTower(nn.Module, ABC):
    first: int  # the position at which a prompt stands
    # Prompts are learned in CLIP's units, which the papers' starts and rates are meant for, and enter times this.
    prompt_scale: float
    proj: Linear

    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype, causal: bool) -> None:
        super().__init__()
        self.vocabulary = weights["token_embedding.weight"]  # large and hardly read, so it stays off the device
        self.positions = nn.Buffer(weights["positional_embedding"])
        self.width = self.positions.shape[1]
        self.blocks = Blocks(weights, spec, dtype, causal)
        self.ln_final = Norm(weights, "ln_final", spec.eps)

    @abstractmethod
    def _ids(self, text: str, after_prompt: bool) -> list[int]:
        """Of the words alone."""

    @abstractmethod
    def _frame(self, rows: list[list[int]], room: int) -> tuple[list[list[int]], list[int]]:
        """The rows at one length of at most `room`, with their special tokens, and the position to read in each."""

    def _embed(self, ids: Any) -> Tensor:
        return self.vocabulary[torch.tensor(ids)].to(self.positions.device)

    def words(self, text: str) -> Tensor:
        """The prompt that stands for a phrase, [tokens, W]."""
        return self._embed(self._ids(text, after_prompt=False)) / self.prompt_scale

    def sentences(self, texts: Sequence[str], context: int = 0) -> tuple[Tensor, Tensor]:
        """The texts embedded, [n, T, W], with room for a prompt of `context` vectors, and where to read each."""
        rows = [self._ids(text, after_prompt=context > 0) for text in texts]
        for text, row in zip(texts, rows, strict=True):
            if (length := self.first + len(row) + 1) + context > len(self.positions):
                raise DDPError(
                    f"{text!r} takes {length} tokens and its prompt {context}, past the text tower's limit of "
                    f"{len(self.positions)}. Shorten the name or the prompt."
                )
        ids, ends = self._frame(rows, len(self.positions) - context)
        return self._embed(ids), torch.tensor(ends, device=self.positions.device)

    def add_positions(self, sentences: Tensor, context: Tensor | None = None) -> Tensor:
        """The first block's input, with the prompts `context` [n, L, W] before the words."""
        x = sentences
        if context is not None:
            x = torch.cat([x[:, : self.first], self.prompt_scale * context, x[:, self.first :]], 1)
        return x + self.positions[: x.shape[1]]

    def read(self, x: Tensor, ends: Tensor) -> Tensor:
        """The last block's output at `ends`, projected. [n, E]"""
        return self.proj(self.ln_final(x.take_along_dim(ends[:, None, None], 1)[:, 0])).float()

    def forward(self, sentences: Tensor, ends: Tensor, context: Tensor | None = None) -> Tensor:
        x = self.blocks(self.add_positions(sentences, context))
        return F.normalize(self.read(x, ends if context is None else ends + context.shape[1]), dim=-1)


@cache
def _load_clips_tokenizer() -> Any:
    from open_clip import SimpleTokenizer

    return SimpleTokenizer()


class CausalTextTower(TextTower):
    """`[start] text [end]`, read at `[end]`. What follows has no effect, so sentences are padded to the longest."""

    first = 1
    prompt_scale = 1.0

    def __init__(self, weights: Weights, spec: TowerSpec, dtype: torch.dtype) -> None:
        super().__init__(weights, spec, dtype, causal=True)
        self.proj = Linear(weights["text_projection"].T, None, dtype)

    def _ids(self, text: str, after_prompt: bool) -> list[int]:
        return _load_clips_tokenizer().encode(text)

    def _frame(self, rows: list[list[int]], room: int) -> tuple[list[list[int]], list[int]]:
        tokenizer = _load_clips_tokenizer()
        longest = max(map(len, rows))
        ids = [[tokenizer.sot_token_id, *row, tokenizer.eot_token_id] + [0] * (longest - len(row)) for row in rows]
        return ids, [len(row) + 1 for row in rows]


class PaddedTextTower(TextTower):
    """`text [end] [pad] …` in lower case, with no mask, read at the last position."""

    first = 0

    def __init__(self, weights: Weights, spec: TowerSpec, tokens: TokenizerSpec, dtype: torch.dtype) -> None:
        from tokenizers import Tokenizer

        super().__init__(weights, spec, dtype, causal=False)
        self.proj = Linear(weights["head.weight"], weights["head.bias"], dtype)
        self.tokens = tokens
        self.tokenizer = Tokenizer.from_buffer(weights[TOKENIZER].numpy().tobytes())
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # a class may be called <eos>
        common_words = self._embed(self._ids("a photo of a small red thing on the table", after_prompt=False))
        self.prompt_scale = float(common_words.std()) / CLIP_WORD_SPREAD

    def _ids(self, text: str, after_prompt: bool) -> list[int]:
        # SigLIP 2 has other tokens for a word after a space than for one that begins the text.
        return self.tokenizer.encode(" " * after_prompt + text.lower(), add_special_tokens=False).ids

    def _frame(self, rows: list[list[int]], room: int) -> tuple[list[list[int]], list[int]]:
        ids = [[*row, self.tokens.end] + [self.tokens.pad] * (room - len(row) - 1) for row in rows]
        return ids, [room - 1] * len(rows)
