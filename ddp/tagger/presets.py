"""Named settings: the recipes, the backbones' sizes and the paper's PCD values."""

from collections.abc import Mapping
from typing import Any

from ddp.backbone.config import BackboneConfig
from ddp.backbone.naming import anchored, meaning
from ddp.base.errors import DDPError
from ddp.decide.rules.pcd import PcdConfig
from ddp.methods.prompts.config import PromptsConfig, TrainConfig

RECIPES: dict[str, Mapping[str, Any]] = {
    "paper": {"prompts": PromptsConfig(), "train": TrainConfig()},
    "fast": {
        "prompts": PromptsConfig(visual=False),
        "train": TrainConfig(
            epochs=2,
            min_steps=40,
            batch_size=32,
            lr=1e-3,
            later_lr=1e-3,
            schedule="cosine",
            augment=False,
            start="prototype",
        ),
    },
}
PAPER_PCD = {("voc", "B4-C2"): PcdConfig(tau_max=7, gamma=0.2), ("coco", "B0-C5"): PcdConfig(tau_max=3, gamma=0.7)}


def recipe(name: str) -> dict[str, Any]:
    if name not in RECIPES:
        raise DDPError(f"There is no recipe {name!r}. Choose {' or '.join(RECIPES)}.")
    return dict(RECIPES[name])


def backbone(name: str) -> BackboneConfig:
    return BackboneConfig(name=anchored(name), image_size=meaning(name).image_size)


def pcd(benchmark: str | None, scenario: str) -> PcdConfig:
    return PAPER_PCD.get((benchmark or "", scenario), PcdConfig())
