"""The paper's ablations, beside the method in `ddp.paper`, and the choice among them by the settings.

x holds the values of a batch's features: the first prompted block's input, or the final tokens if there is none.
Prompts that classes share have 1 in the place of C, and prompts of one polarity have 1 in the place of 2.
"""

from collections.abc import Sequence
from enum import Enum, auto

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.spec import BackboneSpec
from ddp.backbone.text import TextTower
from ddp.backbone.towers import ImageTower, Tokens
from ddp.base.errors import DDPError
from ddp.methods.prompts.placement import Placement
from ddp.paper.prompts import ClassTexts, encode_images
from ddp.paper.scorer import compute_cosines, compute_similarities
from ddp.sections import PromptsConfig, TrainConfig

FIXED_SENTENCES = ("a photo of a {}.", "a photo.")


def encode_with_prefixes(tower: ImageTower, blocks: range, x: Tensor, qkv: Tensor | None, prompts: Tensor) -> Tokens:
    """Each block has a prompt of its own, [C, 2, blocks, L, W]."""
    every_prompt = prompts.flatten(0, 1)
    x = tower.blocks[blocks.start](x[None], every_prompt[:, 0], None if qkv is None else qkv[None])
    for step, index in enumerate(blocks[1:], 1):
        x = tower.blocks[index](x, every_prompt[:, step])
    return tower.tokens(tower.blocks(x, blocks.stop).unflatten(0, prompts.shape[:2]))


def encode_with_inputs(tower: ImageTower, blocks: range, x: Tensor, qkv: Tensor | None, prompts: Tensor) -> Tokens:
    """The prompt joins the image's tokens before the first block, and passes through all blocks with them."""
    every_prompt = prompts.flatten(0, 1)
    x = torch.cat([every_prompt[:, None].expand(-1, len(x), -1, -1), x.expand(len(every_prompt), -1, -1, -1)], 2)
    x = tower.blocks(x)[:, :, every_prompt.shape[1] :]
    return tower.tokens(x.unflatten(0, prompts.shape[:2]))


ATTACHMENTS = {"interlayer": encode_images, "prefix": encode_with_prefixes, "input": encode_with_inputs}


def encode_tokens(placement: Placement, x: Tensor, qkv: Tensor | None, prompts: Tensor | None) -> Tokens:
    """v±. Without visual prompts, every class and polarity sees the same tokens."""
    if prompts is None:
        return Tokens(x, placement.encoder.grid)
    return ATTACHMENTS[placement.config.attach](placement.tower, placement.blocks, x, qkv, prompts)


def compare_tokens(config: PromptsConfig, v: Tokens, t: Tensor) -> tuple[Tensor, Tensor]:
    """s± [B, C, 2], and the activation maps [B, C, rows, columns]"""
    t = F.normalize(t, dim=-1)
    if not config.visual:
        a = torch.einsum("bne,cpe->bcpn", v.every, t)
    elif config.sharing != "class":
        a = torch.einsum("pbne,cpe->bcpn", v.every[0], t)
    else:
        a = compute_cosines(v.every, t)
    s, w = compute_similarities(a)
    if config.zero_shot:  # CLIP itself looks at the summary alone, which is the first token
        s, _ = compute_similarities(a[..., :1])
    if config.polarity != "both":  # the missing similarity is 0
        s = F.pad(s, (0, 1) if config.polarity == "positive" else (1, 0))
    return s, v.on_grid(w)


def prepare_texts(tower: TextTower, classes: Sequence[str], config: PromptsConfig) -> ClassTexts:
    if config.text:
        return ClassTexts(tower, classes, config.length, ("{}.", "{}.")[config.polarities])
    return ClassTexts(tower, classes, 0, FIXED_SENTENCES[config.polarities])


class VectorOrigin(Enum):
    """Where a class's t± come from."""

    TEXT_PROMPTS = auto()
    FIXED_SENTENCES = auto()
    RANDOM_VECTORS = auto()
    PROTOTYPE_VECTORS = auto()

    @property
    def reads_text(self) -> bool:
        return self in (VectorOrigin.TEXT_PROMPTS, VectorOrigin.FIXED_SENTENCES)


def choose_vector_origin(prompts: PromptsConfig, train: TrainConfig, spec: BackboneSpec) -> VectorOrigin:
    """A setting that needs the text tower comes before `train.start`."""
    if prompts.zero_shot and prompts.polarity == "negative":
        raise DDPError("prompts.polarity=negative needs prompts.text or prompts.visual: zero-shot CLIP has no prompts.")
    if not prompts.text:
        spec.require_text("prompts.text=false")
        return VectorOrigin.FIXED_SENTENCES
    if prompts.text_init == "phrase":
        spec.require_text("prompts.text_init=phrase")
        return VectorOrigin.TEXT_PROMPTS
    if prompts.sharing != "class" and not prompts.visual:
        spec.require_text(f"prompts.sharing={prompts.sharing} without visual prompts")
        return VectorOrigin.TEXT_PROMPTS
    if train.start == "prototype":
        return VectorOrigin.PROTOTYPE_VECTORS
    return VectorOrigin.TEXT_PROMPTS if spec.text else VectorOrigin.RANDOM_VECTORS
