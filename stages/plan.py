"""Check the settings, write what each later stage depends on, and remove what an earlier scenario left behind."""

import json
import os
from pathlib import Path
from typing import Any

from ddp import extensions
from ddp.base.errors import DDPError
from ddp.base.files import digest_inputs, write_bytes, write_json
from ddp.config import Config
from ddp.experiments.watching import guard_places
from stages import layout
from stages.digest import Target, digest_code
from stages.layout import remove_others

UNEXTENDED = ("download", "split", "backbone", "encode", "statistics", "infer", "gate", "visuals")
# Names in summary.json, or among the scores:
TAKEN = {"last", "avg", "forgetting", "fixed_forgetting", "overlap", "prompts", "partner"}


def plan_stages(config: Config, digests: dict[str, str]) -> dict[str, Any]:
    """`digests` has those of the code that are known already, and gains the others."""

    def plan(stage: str, kind: extensions.Kind = "losses", *names: str) -> dict[str, Any]:
        """The stage's code, and that of the extensions which it uses, with their settings."""
        roots = [Target(f"stages.{stage}", "main")]
        roots += [Target(extensions.find_module(kind, name), part) for name in names for part in extensions.INTERFACE]
        key = " ".join([stage, *names])
        if key not in digests:
            digests[key] = digest_code(roots)
        return {"code": digests[key], "extensions": names, "settings": config.model_dump(mode="json", include={*names})}

    plans = {stage: plan(stage) for stage in UNEXTENDED}
    plans |= {stage: plan(stage, "losses", config.train.loss) for stage in ("train", "package")}
    plans |= {stage: plan(stage, "rules", *extensions.list_modules("rules")) for stage in ("evaluate", "report")}
    sections = {name: getattr(config, name, None) for name in extensions.list_modules("methods")}
    enabled = [name for name, section in sections.items() if getattr(section, "enabled", True)]
    plans["methods"] = {name: plan("method", "methods", name) for name in enabled}
    return plans


def plan_from_memory(config: Config) -> dict[str, Any]:
    """Following the code takes a second, which an experiment that changes only settings is spared."""
    sources = sorted(file for name in ("ddp", "stages") for file in Path(name).rglob("*.*") if file.suffix != ".pyc")
    version = digest_inputs(list(map(str, sources)), *sources)
    memory = layout.RESUME / "code.json"
    digests = json.loads(memory.read_bytes()).get(version, {}) if memory.exists() else {}
    plans = plan_stages(config, digests)
    write_json(memory, {version: digests})
    return plans


def check_names() -> None:
    names = [name for kind in extensions.KINDS for name in extensions.list_modules(kind)]
    for name in names:
        if name in TAKEN or names.count(name) > 1 or not str(name).isidentifier():
            raise DDPError(f"extensions.yaml: {name!r} is taken, or is not a word of letters, digits and underscores.")


def remove_leftovers(tasks: list[str]) -> None:
    """Later stages depend on whole folders, where the outputs of stages that are gone would enter their hashes."""
    wanted = {layout.environment("gate")}
    for task in ("t0", *tasks):
        wanted |= {layout.environment(stage, task) for stage in ("statistics", "train", "infer")}
        wanted |= {layout.locate(kind, task) for kind in layout.TASK_OUTPUTS}
    remove_others(wanted)


def main() -> None:
    check_names()
    config = Config.read(layout.PARAMS)
    config.check_loss()
    written = plan_from_memory(config)
    if data := os.environ.get("DDP_DATA_DIGEST"):  # from `ddp compare`, whose data dvc.yaml may not watch
        written["download"]["data"] = data
    written["tasks"] = list(config.scenario.tasks)
    written["backbone"]["weights"] = guard_places(Path("dvc.yaml"), config.data.path, "backbone", config.backbone.name)
    for name, content in written.items():
        write_json(layout.plan(name), content)
    remove_others(set(map(layout.plan, written)))
    write_bytes(layout.PLACEHOLDER / "README.txt", b"This folder stands for outputs that no stage has made yet.\n")
    remove_leftovers(list(config.scenario.tasks))
