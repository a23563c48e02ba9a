"""`ddp configure`: rewrite params.yaml, keeping its comments."""

import io
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from ddp.base.errors import DDPError
from ddp.base.files import write_bytes
from ddp.base.settings import parse_assignments
from ddp.base.yaml_text import read_yaml
from ddp.config import Config
from ddp.data.scenario import parse_scenario, task_map
from ddp.readers.config import DataConfig
from ddp.readers.named import NamedData, is_named, named
from ddp.readers.read import both_sets
from ddp.readers.watching import further_places, portable, watch
from ddp.tagger import presets


def configure(
    file: Path, data: str | None, scenario: str | None, backbone: str | None, recipe: str | None, assignments: list[str]
) -> Config:
    if not file.is_file():
        raise DDPError(f"There is no {file} here. `ddp configure` runs in a checkout of the project.")
    document = read_yaml(file, "rt")
    last = parse_assignments(assignments)
    changes: dict[str, Any] = presets.recipe(recipe) if recipe else {}
    if data:
        changes["data"] = DataConfig(path=_data_path(data))
    if backbone:
        changes["backbone"] = presets.backbone(backbone)
    if scenario:
        changes["scenario.base"], changes["scenario.increment"] = parse_scenario(scenario)
    config = Config.parse(Config.merged(read_yaml(file), changes | last))
    before = document.get("backbone", {}).get("name", config.backbone.name)
    if backbone and (chosen := presets.gate(backbone)) != presets.gate(str(before)):
        config = config.updated({"gate": chosen, "gate.enabled": config.gate.enabled} | last)
    config.check_loss()

    nothing_named = not (changes or last)
    if data or scenario or nothing_named or any(key.startswith(("data.", "scenario.")) for key in last):
        found = _survey(config.data)
        derived: dict[str, Any] = {"scenario.tasks": task_map(config.scenario, found.classes)}
        if data or scenario:
            pcd = presets.pcd(found.benchmark, config.scenario.name)
            derived |= {"pcd.tau_max": pcd.tau_max, "pcd.gamma": pcd.gamma}
        config = config.updated(derived | last)
        if (pipeline := file.with_name("dvc.yaml")).is_file():
            watch(pipeline, further_places(Path(config.data.path), found.images))
    write_bytes(file, _rewritten(document, config))
    return config


def _data_path(data: str) -> str:
    path = portable(named(data) or Path(data))
    if "${" in path:
        raise DDPError(f"DVC would expand the ${{…}} in {path}. Rename it, or link to it from another path.")
    return path


class Survey(NamedTuple):
    classes: int
    benchmark: str | None
    images: list[Path]  # none for data that is downloaded or generated


def _survey(data: DataConfig) -> Survey:
    if is_named(path := Path(data.path)):
        described = NamedData.read(path)
        return Survey(len(set(data.classes)) if data.classes else described.classes, described.benchmark, [])
    train, held = both_sets(path, data.updated({"limit": None}))
    return Survey(len(train.classes), train.benchmark, train.paths + held.paths)


def _rewritten(document: Any, config: Config) -> bytes:
    yaml = YAML()
    text = io.StringIO()
    yaml.width = 4096
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    for section, values in config.model_dump(exclude={"teaching"}).items():  # which the pipeline never reads
        for key, value in values.items():
            if document.setdefault(section, {}).get(key, ...) != value:
                if isinstance(value, dict | list):  # on one line, which keeps the comment beside it
                    value = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
                    value.fa.set_flow_style()
                document[section][key] = value
    yaml.dump(document, text)
    return text.getvalue().encode()
