"""CLIP under deep prompts, which is what all four learners are.

Prompts are `text` and `visual`, [J, n, W], and for PromptKD's student a `projector.*`. Any may be missing.
"""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.layers import Blocks
from ddp.backbone.towers import Backbone, ImageTower
from ddp.base.arrays import take_prefix
from ddp.compute.parameters import Tensors

TEXT_BATCH = 256


def _run_deep(blocks: Blocks, x: Tensor, prompts: Tensor | None, start: int) -> Tensor:
    """Blocks 2 to J overwrite the prompt's positions, which begin at `start`."""
    for index in range(len(blocks)):
        if prompts is not None and 0 < index < len(prompts):
            x = torch.cat([x[:, :start], prompts[index].expand(len(x), -1, -1), x[:, start + prompts.shape[1] :]], 1)
        x = blocks[index](x)
    return x


def _embed(tower: ImageTower, pixels: Tensor, prompts: Tensors) -> Tensor:
    if pixels.shape[1] != tower.size:  # a teacher and its student see one image at two sizes
        planes = F.interpolate(pixels.permute(0, 3, 1, 2).float(), tower.size, mode="bicubic", antialias=True)
        pixels = planes.permute(0, 2, 3, 1)
    visual = prompts.get("visual")
    x = _run_deep(tower.blocks, tower.embed(pixels, None if visual is None else visual[0]), visual, tower.length)
    return tower.embedding(x[:, : tower.length])


def _enter_projector(v: Tensor, projector: Tensors) -> Tensor:
    return F.linear(v, projector["weight_1"], projector["bias_1"])


def encode_images(tower: ImageTower, pixels: Tensor, prompts: Tensors, training: bool = False) -> Tensor:
    """v [B, E]. The projector's BatchNorm uses the batch in `training`, and otherwise its measured statistics."""
    v = _embed(tower, pixels, prompts)
    if p := take_prefix("projector.", prompts):
        mean, variance = (None, None) if training else (p["running_mean"], p["running_var"])
        v = F.batch_norm(_enter_projector(v, p), mean, variance, p["gain"], p["shift"], training)
        v = F.linear(v.relu(), p["weight_2"], p["bias_2"])
    return F.normalize(v, dim=-1)


@torch.no_grad()
def measure_projector(tower: ImageTower, batches: Iterable[Tensor], prompts: Tensors) -> Tensors:
    """Its BatchNorm's statistics over all these pixels.

    Running statistics would lag behind prompts that still move. Images differ so little beside their mean feature that
    this lag can take the accuracy to chance.
    """
    projector = take_prefix("projector.", prompts)
    count = 0
    sums = torch.zeros(2, len(projector["gain"]), dtype=torch.float64)
    for pixels in batches:
        hidden = _enter_projector(_embed(tower, pixels, prompts), projector).cpu().double()
        count += len(hidden)
        sums += torch.stack([hidden.sum(0), hidden.square().sum(0)])
    mean, mean_square = sums / count
    statistics = {"projector.running_mean": mean, "projector.running_var": mean_square - mean**2}
    return {name: value.to(projector["gain"]) for name, value in statistics.items()}


class Classes:
    """Class names in a template, ready for a text tower."""

    def __init__(self, backbone: Backbone, names: Sequence[str], template: str, context: int = 0) -> None:
        self.tower = backbone.text
        texts = [template.replace("{}", name.replace("_", " ")) for name in names]
        self.sentences, self.ends = self.tower.sentences(texts, context)

    def raw(self, prompts: Tensors, chosen: Tensor | None = None) -> Tensor:
        """Before normalising. Of every class, or of the `chosen` ones."""
        text = prompts.get("text")
        parts = []
        wanted = torch.arange(len(self.ends), device=self.ends.device) if chosen is None else chosen
        for rows in wanted.split(TEXT_BATCH):
            context = None if text is None else text[0].expand(len(rows), -1, -1)
            deep = None if text is None else self.tower.prompt_scale * text
            x = self.tower.add_positions(self.sentences[rows], context)
            x = _run_deep(self.tower.blocks, x, deep, self.tower.first)
            parts.append(self.tower.read(x, self.ends[rows] + (0 if text is None else text.shape[1])))
        return torch.cat(parts)

    def features(self, prompts: Tensors, chosen: Tensor | None = None) -> Tensor:
        """t [classes, E]"""
        return F.normalize(self.raw(prompts, chosen), dim=-1)


def read_scale(backbone: Backbone) -> float:
    return float(backbone.checkpoint.weights["logit_scale"].exp())


def mix(tuned: Tensors, parallel: Tensors, weight: float, base: bool) -> Tensors:
    """P(ω) = P + ω(P′ − P). A projector is never mixed: base classes take the clone, and others the original."""
    projectors = parallel if base and weight > 0 else tuned
    return {
        name: projectors[name] if name.startswith("projector.") else torch.lerp(value, parallel[name], weight)
        for name, value in tuned.items()
    }
