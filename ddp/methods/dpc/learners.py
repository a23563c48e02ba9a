"""What each learner trains, where it starts, and how its parameters become prompts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.compute.optimizers import Tensors
from ddp.methods.dpc.model import Classes

LENGTH = {"coop": 4, "maple": 2, "promptsrc": 4, "promptkd": 4}
FIRST_WORDS = {"maple": "a photo", "promptsrc": "a photo of a"}


def prompted_classes(learner: str, backbone: Backbone, names: Sequence[str]) -> Classes:
    return Classes(backbone, names, "of a {}." if learner == "maple" else "{}.", LENGTH[learner])


def _normal(random: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(random.normal(0, 0.02, shape)).float()


def _linear(random: np.random.Generator, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """As torch.nn.Linear starts."""
    values = torch.from_numpy(random.uniform(-1, 1, (outputs, inputs + 1))).float() / inputs**0.5
    return values[:, :-1], values[:, -1]


def initial(learner: str, backbone: Backbone, depth: int, seed: int) -> Tensors:
    """For CoOp, MaPLe or PromptSRC. Block 1's text stands apart, as DPC's `released` reading trains it faster."""
    random, length = np.random.default_rng(seed), LENGTH[learner]
    text, image = backbone.text_tower("DPC"), backbone.image
    depth = min(depth, len(image.blocks))
    first = text.words(FIRST_WORDS[learner]) if learner in FIRST_WORDS else _normal(random, length, text.width)
    values = {"text_first": first}
    # MaPLe's deep text prompts also make its visual ones, so they are kept even past the text tower's last block.
    if deeper := (depth if learner == "maple" else min(depth, len(text.blocks))) - 1:
        values["text_deep"] = _normal(random, deeper, length, text.width)
    if learner == "maple":
        maps = [_linear(random, image.width, text.width)] + [_linear(random, image.width, text.width)] * (depth - 1)
        values["map_weight"], values["map_bias"] = (torch.stack(part) for part in zip(*maps, strict=True))
    elif learner == "promptsrc":
        values["visual"] = _normal(random, depth, length, image.width)
    return cloned(values, backbone.device)


def initial_student(backbone: Backbone, teacher_width: int, depth: int, seed: int) -> Tensors:
    random, image = np.random.default_rng(seed), backbone.image
    parts = {"gain": torch.ones(teacher_width), "shift": torch.zeros(teacher_width)}
    parts |= {"running_var": torch.ones(teacher_width), "running_mean": torch.zeros(teacher_width)}
    for layer, inputs in ((1, image.output_width), (2, teacher_width)):
        parts[f"weight_{layer}"], parts[f"bias_{layer}"] = _linear(random, teacher_width, inputs)
    visual = _normal(random, min(depth, len(image.blocks)), LENGTH["promptkd"], image.width)
    return cloned({"visual": visual} | {f"projector.{name}": value for name, value in parts.items()}, backbone.device)


def cloned(values: Tensors, device: torch.device) -> Tensors:
    return {name: value.detach().to(device, copy=True).contiguous() for name, value in values.items()}


def prompts_of(parameters: Tensors) -> Tensors:
    prompts = {name: value for name, value in parameters.items() if not name.startswith(("text_", "map_"))}
    if "text_first" in parameters:
        first = parameters["text_first"][None]
        prompts["text"] = torch.cat([first, parameters["text_deep"]]) if "text_deep" in parameters else first
    if "map_weight" in parameters:
        prompts["visual"] = prompts["text"] @ parameters["map_weight"].mT + parameters["map_bias"][:, None]
    return prompts
