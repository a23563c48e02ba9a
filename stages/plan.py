"""Check the settings, write what each later stage depends on, and remove what an earlier scenario left behind."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ddp import extensions
from ddp.base.errors import DDPError, reporting
from ddp.base.files import write_bytes, write_json
from ddp.config import Config
from stages import layout
from stages.digest import digests
from stages.guard import guard_places
from stages.leftovers import remove_others
from stages.resume import digest_inputs

UNEXTENDED = ("download", "split", "backbone", "encode", "statistics", "infer", "gate", "visuals")
# Names in summary.json, or among the scores:
TAKEN = {"last", "avg", "forgetting", "fixed_forgetting", "overlap", "prompts", "partner"}
Digester = Callable[[list[str]], dict[str, str]]


@contextmanager
def remember_digests() -> Iterator[Digester]:
    """Following the code takes a second, which an experiment that changes only settings is spared."""
    sources = sorted(
        file for folder in ("ddp", "stages") for file in Path(folder).rglob("*.*") if file.suffix != ".pyc"
    )
    version = digest_inputs(list(map(str, sources)), *sources)
    memory = layout.RESUME / "code.json"
    known = json.loads(memory.read_bytes()).get(version, {}) if memory.exists() else {}

    def digest(modules: list[str]) -> dict[str, str]:
        key = " ".join(modules)
        if key not in known:
            known[key] = digests(modules)
        return known[key]

    yield digest
    write_json(memory, {version: known})


def plan_of(stage: str, config: Config, digest: Digester, *used: tuple[extensions.Kind, str]) -> dict[str, Any]:
    """The stage's code, and that of the extensions which it uses, with their settings."""
    modules = {name: extensions.module_name(kind, name) for kind, name in used}
    code = digest([f"stages.{stage}", *modules.values()])
    if "stages.launch" in code:  # which starts the worker by its name
        code = digest([f"stages.{stage}", *modules.values(), "stages.worker"])
    return {
        "code": code,
        "extensions": modules,
        "settings": config.model_dump(mode="json", include=set(modules)),
    }


def plans(config: Config, digest: Digester = digests) -> dict[str, Any]:
    loss: tuple[extensions.Kind, str] = ("losses", config.train.loss)
    rules: list[tuple[extensions.Kind, str]] = [("rules", name) for name in extensions.listed("rules")]
    found = {stage: plan_of(stage, config, digest) for stage in UNEXTENDED}
    if data := os.environ.get("DDP_DATA_DIGEST"):  # from `ddp compare`, whose data dvc.yaml may not watch
        found["download"]["data"] = data
    found |= {stage: plan_of(stage, config, digest, loss) for stage in ("train", "package")}
    found |= {stage: plan_of(stage, config, digest, *rules) for stage in ("evaluate", "report")}
    found["methods"] = {
        name: plan_of("methods", config, digest, ("methods", name))
        for name in extensions.listed("methods")
        if getattr(getattr(config, name, None), "enabled", True)
    }
    return found


def check_names() -> None:
    names = [name for kind in extensions.KINDS for name in extensions.listed(kind)]
    for name in names:
        if name in TAKEN or names.count(name) > 1 or not str(name).isidentifier():
            raise DDPError(f"extensions.yaml: {name!r} is taken, or is not a word of letters, digits and underscores.")


def remove_leftovers(tasks: list[str]) -> None:
    """Later stages depend on whole folders, where the outputs of stages that are gone would enter their hashes."""
    wanted = {layout.environment("gate")}
    for task in ("t0", *tasks):
        wanted |= {layout.environment(stage, task) for stage in ("statistics", "train", "infer")}
        wanted |= {place(task) for place in (layout.statistics, layout.start, layout.prompts)}
        wanted |= {layout.losses(task), layout.similarities(task)}
    remove_others(wanted)


def main() -> None:
    check_names()
    config = Config.read(layout.PARAMS)
    config.check_loss()
    with remember_digests() as digest:
        written = plans(config, digest)
    written["tasks"] = list(config.scenario.tasks)
    written["backbone"]["weights"] = guard_places(Path("dvc.yaml"), config.data.path, "backbone", config.backbone.name)
    for name, content in written.items():
        write_json(layout.plan(name), content)
    remove_others(set(map(layout.plan, written)))
    write_bytes(layout.PLACEHOLDER / "README.txt", b"This folder stands for outputs that no stage has made yet.\n")
    remove_leftovers(list(config.scenario.tasks))


if __name__ == "__main__":
    with reporting():
        main()
