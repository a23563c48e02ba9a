"""Check the settings, write what each later stage depends on, and remove what an earlier scenario left behind."""

import os
from typing import Any

from ddp import extensions
from ddp.base.errors import DDPError, reporting
from ddp.base.files import write_bytes, write_json
from ddp.config import Config
from stages import layout
from stages.digest import digests
from stages.leftovers import remove_others

UNEXTENDED = ("download", "split", "backbone", "encode", "statistics", "infer", "gate", "visuals")
TAKEN = {"last", "avg", "forgetting", "fixed_forgetting", "prompts", "partner"}  # in summary.json, or among the scores


def plan_of(stage: str, config: Config, *used: tuple[extensions.Kind, str]) -> dict[str, Any]:
    """The stage's code, and that of the extensions which it uses, with their settings."""
    modules = {name: extensions.module_name(kind, name) for kind, name in used}
    code = digests([f"stages.{stage}", *modules.values()])
    if "stages.launch" in code:  # which starts the worker by its name
        code = digests([f"stages.{stage}", *modules.values(), "stages.worker"])
    return {
        "code": code,
        "extensions": modules,
        "settings": config.model_dump(mode="json", include=set(modules)),
    }


def plans(config: Config) -> dict[str, Any]:
    loss: tuple[extensions.Kind, str] = ("losses", config.train.loss)
    rules: list[tuple[extensions.Kind, str]] = [("rules", name) for name in extensions.listed("rules")]
    found = {stage: plan_of(stage, config) for stage in UNEXTENDED}
    if digest := os.environ.get("DDP_DATA_DIGEST"):  # from `ddp compare`, whose data dvc.yaml may not watch
        found["download"]["data"] = digest
    found["gate"]["partner_blend"] = config.gate.partner_blend  # DVC would refuse a params.yaml that lacks a listed key
    found |= {stage: plan_of(stage, config, loss) for stage in ("train", "package")}
    found |= {stage: plan_of(stage, config, *rules) for stage in ("evaluate", "report")}
    found |= {f"method-{name}": plan_of("method", config, ("methods", name)) for name in extensions.listed("methods")}
    return found


def check_names() -> None:
    names = [name for kind in extensions.KINDS for name in extensions.listed(kind)]
    for name in names:
        if name in TAKEN or names.count(name) > 1 or not str(name).isidentifier():
            raise DDPError(f"extensions.yaml: {name!r} is taken, or is not a word of letters, digits and underscores.")


def remove_leftovers(tasks: list[str]) -> None:
    """Later stages depend on whole folders, where the outputs of stages that are gone would enter their hashes."""
    methods = extensions.listed("methods")
    wanted = {layout.PLACEHOLDER, layout.environment("gate")}
    wanted |= {path for name in methods for path in (layout.method(name), layout.environment("method", name))}
    for task in ("t0", *tasks):
        wanted |= {layout.environment(stage, task) for stage in ("statistics", "train", "infer")}
        wanted |= {place(task) for place in (layout.statistics, layout.start, layout.prompts)}
        wanted |= {layout.losses(task), layout.similarities(task)}
    remove_others(wanted)


def main() -> None:
    check_names()
    config = Config.read(layout.PARAMS)
    config.check_loss()
    written = plans(config) | {"tasks": list(config.scenario.tasks)}
    for name, content in written.items():
        write_json(layout.plan(name), content)
    remove_others(set(map(layout.plan, written)))
    write_bytes(layout.PLACEHOLDER / "README.txt", b"This folder stands for outputs that no stage has made yet.\n")
    remove_leftovers(list(config.scenario.tasks))


if __name__ == "__main__":
    with reporting():
        main()
