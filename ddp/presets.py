"""Named settings: the recipes, the backbones' sizes and the paper's PCD values."""

from collections.abc import Mapping
from typing import Any

from ddp.backbone.naming import ALIASES, anchor, resolve_alias, split_pair
from ddp.base.errors import DDPError
from ddp.paper.pcd import PcdConfig
from ddp.sections import PAPERS_TRAINING, BackboneConfig, GateConfig, NamesConfig, PromptsConfig, TrainConfig

RECIPES: dict[str, Mapping[str, Any]] = {
    "paper": {"prompts": PromptsConfig(), "train": PAPERS_TRAINING, "names": NamesConfig()},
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
        "names": NamesConfig(enabled=True),
    },
}
# Chosen by benchmarks.choose. Any other backbone has the defaults, which are those of dinov2-s.
GATES: dict[frozenset[str], GateConfig] = {
    frozenset(["clip-b16"]): GateConfig(ridge=1, blend=0.35, names=2.5, centre=0.5, screen=0.3),
    frozenset(["siglip2-b"]): GateConfig(ridge=1, blend=0.5, vote=0.05, names=2, centre=0.83),
    frozenset(["dinov2-s", "siglip2-b"]): GateConfig(
        ridge=1, blend=0.5, vote=0.05, names=2, partner=0.4, partner_blend=0.8, centre=0.79
    ),
}
# Chosen by benchmarks.temperature, since `fast`'s margins differ by backbone. Any other has 1, which turns PCD off.
FAST_TAU_MAX = {frozenset(["dinov2-s"]): 5}
PAPER_PCD = {("voc", "B4-C2"): PcdConfig(tau_max=7, gamma=0.2), ("coco", "B0-C5"): PcdConfig(tau_max=3, gamma=0.7)}


def choose_recipe(name: str) -> dict[str, Any]:
    if name not in RECIPES:
        raise DDPError(f"There is no recipe {name!r}. Choose {' or '.join(RECIPES)}.")
    return dict(RECIPES[name])


def choose_backbone(name: str) -> BackboneConfig:
    return BackboneConfig(name="+".join(map(anchor, split_pair(name))), image_size=resolve_alias(name).image_size)


def _find_aliases(backbone_name: str) -> frozenset[str]:
    aliases = {alias.source: name for name, alias in ALIASES.items()}
    unpinned = [name.partition("@")[0] for name in split_pair(backbone_name)]
    return frozenset(aliases.get(name, name) for name in unpinned)


def choose_gate(backbone_name: str, with_names: bool = True) -> GateConfig:
    """A backbone's own centre allows for the names' vote. Without that vote, the default one decides better."""
    default = GateConfig()
    gate = GATES.get(_find_aliases(backbone_name), default)
    return gate if with_names else gate.updated({"centre": default.centre, "screen": default.screen})


def choose_centre(backbone_name: str, settings: GateConfig, with_names: bool) -> float:
    """The centre that a model started with, before its user changed any.

    A model with the default detectors, such as one saved before its backbone had chosen ones, has their centre.
    """
    default = GateConfig()
    if (settings.ridge, settings.blend) == (default.ridge, default.blend):
        return default.centre
    if settings.centre == choose_gate(backbone_name).centre:
        return settings.centre
    return choose_gate(backbone_name, with_names).centre


def recognise_recipe(train: TrainConfig) -> str | None:
    """The recipe that these settings come from. None for others, such as the quick start's."""
    if train.start == "prototype":
        return "fast"
    return "paper" if train.one_optimizer or train.augment else None


def choose_pcd(recipe_name: str, backbone_name: str, benchmark: str | None = None, scenario: str = "") -> PcdConfig:
    """τ has to suit the size of the margins, which comes from the recipe."""
    if recipe_name == "fast":
        return PcdConfig(tau_max=FAST_TAU_MAX.get(_find_aliases(backbone_name), 1))
    return PAPER_PCD.get((benchmark or "", scenario), PcdConfig())
