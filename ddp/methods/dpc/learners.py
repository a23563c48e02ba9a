"""What each learner trains, where it starts, and how its parameters become prompts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.compute.parameters import Tensors, draw_normal
from ddp.methods.dpc.config import Kind
from ddp.methods.dpc.model import Classes


def prepare_classes(kind: Kind, backbone: Backbone, names: Sequence[str]) -> Classes:
    return Classes(backbone, names, kind.template, kind.length)


def _draw_linear(random: np.random.Generator, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """As torch.nn.Linear starts."""
    values = torch.from_numpy(random.uniform(-1, 1, (outputs, inputs + 1))).float() / inputs**0.5
    return values[:, :-1], values[:, -1]


def start_learner(kind: Kind, backbone: Backbone, depth: int, seed: int) -> Tensors:
    """For CoOp, MaPLe or PromptSRC. Block 1's text stands apart, as DPC's `released` reading trains it faster."""
    random = np.random.default_rng(seed)
    text = backbone.text
    image = backbone.image
    depth = min(depth, len(image.blocks))
    mapped = kind.visual == "mapped from text"
    first = text.words(kind.first_words) if kind.first_words else draw_normal(random, kind.length, text.width)
    values = {"text_first": first}
    # Text prompts that also make the visual ones are kept even past the text tower's last block.
    if deeper := (depth if mapped else min(depth, len(text.blocks))) - 1:
        values["text_deep"] = draw_normal(random, deeper, kind.length, text.width)
    if mapped:
        first_map, later_map = (_draw_linear(random, image.width, text.width) for _ in range(2))
        maps = [first_map] + [later_map] * (depth - 1)
        values["map_weight"], values["map_bias"] = (torch.stack(part) for part in zip(*maps, strict=True))
    elif kind.visual == "own":
        values["visual"] = draw_normal(random, depth, kind.length, image.width)
    return clone(values, backbone.device)


def start_student(kind: Kind, backbone: Backbone, teacher_width: int, depth: int, seed: int) -> Tensors:
    random = np.random.default_rng(seed)
    image = backbone.image
    parts = {"gain": torch.ones(teacher_width), "shift": torch.zeros(teacher_width)}
    for layer, inputs in ((1, image.output_width), (2, teacher_width)):
        parts[f"weight_{layer}"], parts[f"bias_{layer}"] = _draw_linear(random, teacher_width, inputs)
    visual = draw_normal(random, min(depth, len(image.blocks)), kind.length, image.width)
    return clone({"visual": visual} | {f"projector.{name}": value for name, value in parts.items()}, backbone.device)


def clone(values: Tensors, device: torch.device) -> Tensors:
    return {name: value.detach().to(device, copy=True).contiguous() for name, value in values.items()}


def build_prompts(parameters: Tensors) -> Tensors:
    prompts = {name: value for name, value in parameters.items() if not name.startswith(("text_", "map_"))}
    if "text_first" in parameters:
        first = parameters["text_first"][None]
        prompts["text"] = torch.cat([first, parameters["text_deep"]]) if "text_deep" in parameters else first
    if "map_weight" in parameters:
        prompts["visual"] = prompts["text"] @ parameters["map_weight"].mT + parameters["map_bias"][:, None]
    return prompts
