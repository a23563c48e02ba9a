"""From a data set, a scenario, a backbone and a recipe to all the pipeline's settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import CommentedMap, CommentedSeq

from ddp import presets
from ddp.base.errors import DDPError
from ddp.base.settings import parse_assignments
from ddp.base.yaml_text import edit_yaml, read_yaml
from ddp.config import Config
from ddp.data.scenario import chain_tasks, parse_scenario
from ddp.experiments.watching import (
    keep_out_of_git,
    list_further_places,
    list_weights,
    make_absolute,
    make_portable,
    watch,
)
from ddp.readers.named import NamedData, find_named, is_named
from ddp.readers.read import read_sets
from ddp.sections import DataConfig, GateConfig


def _locate_data(data: str) -> str:
    path = make_portable(find_named(data) or Path(data))
    if "${" in path:
        raise DDPError(f"DVC would expand the ${{…}} in {path}. Rename it, or link to it from another path.")
    return path


class Survey(NamedTuple):
    place: Path
    classes: int
    benchmark: str | None
    images: tuple[Path, ...]  # none for data that is downloaded or generated


def survey(data: DataConfig) -> Survey:
    if is_named(path := Path(data.path)):
        described = NamedData.read(path)
        return Survey(path, len(set(data.classes)) if data.classes else described.classes, described.benchmark, ())
    sets = read_sets(path, data.updated({"limit": None}))
    images = tuple(image for own in sets for image in own.paths)
    return Survey(make_absolute(path), len(sets[0].classes), sets[0].benchmark, images)


def _find_earlier_gate(values: Any) -> GateConfig:
    """The preset that went with these values. As long as it stays the same, so do the user's changes to it."""
    backbone = values.get("backbone", {}).get("name")
    with_names = bool(values.get("names", {}).get("enabled"))
    return presets.choose_gate(str(backbone), with_names) if backbone else GateConfig()


def derive_settings(
    values: Any,
    data: str | None,
    scenario: str | None,
    backbone: str | None,
    recipe: str | None,
    last: Mapping[str, Any],
    look_at: Callable[[DataConfig], Survey] = survey,
) -> tuple[Config, Survey | None]:
    """`values` are those of params.yaml, and `last` has the last word. The data is looked at only if that is needed."""
    changes: dict[str, Any] = presets.choose_recipe(recipe) if recipe else {}
    if data:
        changes["data"] = DataConfig(path=_locate_data(data))
    if backbone:
        changes["backbone"] = presets.choose_backbone(backbone)
    if scenario:
        changes["scenario.base"], changes["scenario.increment"] = parse_scenario(scenario)
    config = Config.parse(Config.merge(values, {**changes, **last}))
    chosen = presets.choose_gate(config.backbone.name, config.names.enabled)
    if (backbone or recipe) and chosen != _find_earlier_gate(values):
        config = config.updated({"gate": chosen, "gate.enabled": config.gate.enabled, **last})
    config.check_loss()

    found = None
    derived: dict[str, Any] = {}
    nothing_named = not (changes or last)
    if data or scenario or nothing_named or any(key.startswith(("data.", "scenario.")) for key in last):
        found = look_at(config.data)
        derived["scenario.tasks"] = chain_tasks(config.scenario, found.classes)
    own_recipe = recipe or presets.recognise_recipe(config.train)
    if own_recipe and (data or scenario or recipe or (backbone and own_recipe == "fast")):
        benchmark = (found or look_at(config.data)).benchmark if own_recipe == "paper" else None
        pcd = presets.choose_pcd(own_recipe, config.backbone.name, benchmark, config.scenario.name)
        derived |= {"pcd.tau_max": pcd.tau_max, "pcd.gamma": pcd.gamma}
    return config.updated({**derived, **last}), found


def write_settings(file: Path, config: Config) -> None:
    with edit_yaml(file) as document:
        for section, values in config.model_dump(exclude={"teaching"}).items():  # which the pipeline never reads
            for key, value in values.items():
                if document.setdefault(section, {}).get(key, ...) != value:
                    if isinstance(value, dict | list):  # on one line, which keeps the comment beside it
                        value = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
                        value.fa.set_flow_style()
                    document[section][key] = value


def configure(
    file: Path, data: str | None, scenario: str | None, backbone: str | None, recipe: str | None, assignments: list[str]
) -> Config:
    if not file.is_file():
        raise DDPError(f"There is no {file} here. `ddp configure` runs in a checkout of the project.")
    config, found = derive_settings(read_yaml(file), data, scenario, backbone, recipe, parse_assignments(assignments))
    if (pipeline := file.with_name("dvc.yaml")).is_file():
        if found:
            watch(pipeline, "download", list_further_places(Path(config.data.path), found.images))
        watch(pipeline, "backbone", list_weights(config.backbone.name))
        keep_out_of_git(pipeline, config.data.path)
    write_settings(file, config)
    return config
