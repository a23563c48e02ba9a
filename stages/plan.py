"""Check the settings, write what each later stage depends on, and remove what an earlier scenario left behind."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ddp import extensions
from ddp.base.errors import DDPError
from ddp.base.files import digest_inputs, write_bytes, write_json
from ddp.config import Config
from ddp.data.scenario import check_tasks
from ddp.experiments import layout
from ddp.experiments.layout import remove_others
from ddp.experiments.settings import survey
from ddp.experiments.watching import guard_places
from stages.digest import Target, digest_code

UNEXTENDED = ("download", "split", "backbone", "encode", "statistics", "infer", "gate", "visuals")
# Names in summary.json, or among the scores:
TAKEN = {"last", "avg", "forgetting", "fixed_forgetting", "overlap", "prompts", "partner", "split", "chosen"}


def plan_stages(config: Config, digests: dict[str, str]) -> dict[str, Any]:
    """`digests` has those of the code that are known already, and gains the others."""

    def plan(root: str, kind: extensions.Kind = "losses", *names: str) -> dict[str, Any]:
        """The code of a stage or of STAGE.FUNCTION, and that of the extensions which it uses, with their settings."""
        stage, _, function = root.partition(".")
        roots = [Target(f"stages.{stage}", function or "main")]
        roots += [Target(extensions.find_module(kind, name), part) for name in names for part in extensions.INTERFACE]
        unread = {}
        if function == "learn":
            roots = [root for root in roots if root.name != "TITLE"]
            unread = {name: set(getattr(config, name).for_scoring) for name in names if hasattr(config, name)}
        key = " ".join([root, *names])
        if key not in digests:
            digests[key] = digest_code(roots)
        settings = config.model_dump(mode="json", include={*names}, exclude=unread)
        return {"code": digests[key], "extensions": names, "settings": settings}

    plans = {stage: plan(stage) for stage in UNEXTENDED}
    plans |= {stage: plan(stage, "losses", config.train.loss) for stage in ("train", "package")}
    plans |= {stage: plan(stage, "rules", *extensions.list_modules("rules")) for stage in ("evaluate", "report")}
    sections = {name: getattr(config, name, None) for name in extensions.list_modules("methods")}
    enabled = [name for name, section in sections.items() if getattr(section, "enabled", True)]
    if not (enabled or config.prompts.enabled or config.gate.enabled):
        raise DDPError("The prompts and the gate are off, and no other method is on.")
    learning = {name: plan("method.learn", "methods", name) for name in enabled}
    plans["learn"] = {"methods": learning, "precision": config.runtime.precision}
    plans["methods"] = {name: plan("method.score", "methods", name) for name in enabled}
    for stage in ("encode", "statistics"):  # any other method encodes what it reads
        plans[stage]["needed"] = config.prompts.enabled or config.gate.enabled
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


def check_scenario(config: Config) -> None:
    """Counting the classes reads all labels, so the last count serves while it fits. `split` has the last word."""
    memory = layout.RESUME / f"classes-{digest_inputs(config.data)}.json"
    with suppress(OSError, DDPError):
        return check_tasks(config.scenario, json.loads(memory.read_bytes()))
    try:
        logging.disable(logging.WARNING)  # `download` gives the readers' notes
        classes = survey(config.data).classes
    except DDPError:
        return  # `download` says what is wrong, unless a colleague has no need of the data
    write_json(memory, classes)
    check_tasks(config.scenario, classes)


def remove_leftovers(tasks: list[str]) -> None:
    """Later stages depend on whole folders, where the outputs of stages that are gone would enter their hashes."""
    wanted = {layout.environment("gate")}
    for task in ("t0", *tasks):
        wanted |= {layout.environment(stage, task) for stage in ("statistics", "train", "infer")}
        wanted |= {layout.locate(kind, task) for kind in layout.TASK_OUTPUTS}
        wanted.add(layout.LEARNED / task)
    remove_others(wanted)


def main() -> None:
    check_names()
    config = Config.read(layout.PARAMS)
    config.check_loss()
    check_scenario(config)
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
