"""From a data set, a scenario, a backbone and a recipe to all the pipeline's settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ddp.base.errors import DDPError
from ddp.config import Config
from ddp.data.scenario import parse_scenario, task_map
from ddp.experiments.watching import portable
from ddp.readers.config import DataConfig
from ddp.readers.named import NamedData, is_named, named
from ddp.readers.read import both_sets
from ddp.tagger import presets


def _data_path(data: str) -> str:
    path = portable(named(data) or Path(data))
    if "${" in path:
        raise DDPError(f"DVC would expand the ${{…}} in {path}. Rename it, or link to it from another path.")
    return path


class Survey(NamedTuple):
    classes: int
    benchmark: str | None
    images: list[Path]  # none for data that is downloaded or generated


def survey(data: DataConfig) -> Survey:
    if is_named(path := Path(data.path)):
        described = NamedData.read(path)
        return Survey(len(set(data.classes)) if data.classes else described.classes, described.benchmark, [])
    train, held = both_sets(path, data.updated({"limit": None}))
    return Survey(len(train.classes), train.benchmark, train.paths + held.paths)


def configured(
    values: Any,
    data: str | None,
    scenario: str | None,
    backbone: str | None,
    recipe: str | None,
    last: Mapping[str, Any],
    look_at: Callable[[DataConfig], Survey] = survey,
) -> tuple[Config, Survey | None]:
    """`values` are those of params.yaml, and `last` has the last word. The data is looked at only if that is needed."""
    changes: dict[str, Any] = presets.recipe(recipe) if recipe else {}
    if data:
        changes["data"] = DataConfig(path=_data_path(data))
    if backbone:
        changes["backbone"] = presets.backbone(backbone)
    if scenario:
        changes["scenario.base"], changes["scenario.increment"] = parse_scenario(scenario)
    config = Config.parse(Config.merged(values, {**changes, **last}))
    before = values.get("backbone", {}).get("name", config.backbone.name)
    if backbone and (chosen := presets.gate(backbone)) != presets.gate(str(before)):
        config = config.updated({"gate": chosen, "gate.enabled": config.gate.enabled, **last})
    config.check_loss()

    found = None
    derived: dict[str, Any] = {}
    nothing_named = not (changes or last)
    if data or scenario or nothing_named or any(key.startswith(("data.", "scenario.")) for key in last):
        found = look_at(config.data)
        derived["scenario.tasks"] = task_map(config.scenario, found.classes)
    own_recipe = recipe or presets.recognise_recipe(config.train)
    if own_recipe and (data or scenario or recipe or (backbone and own_recipe == "fast")):
        benchmark = (found or look_at(config.data)).benchmark if own_recipe == "paper" else None
        pcd = presets.pcd(own_recipe, config.backbone.name, benchmark, config.scenario.name)
        derived |= {"pcd.tau_max": pcd.tau_max, "pcd.gamma": pcd.gamma}
    return config.updated({**derived, **last}), found
