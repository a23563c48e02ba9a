"""The figures of the tasks that a run has scored so far. It reads DVC's files and takes no lock, so the run goes on."""

import hashlib
from functools import cache, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ddp.base.errors import DDPError
from ddp.base.yaml_text import read_yaml
from ddp.config import Config
from ddp.decide.experiment import Experiment, Row, Step
from ddp.experiments import layout
from ddp.experiments.outputs import Outputs

COLUMNS = ("task", "classes", "tau", "mAP", "CF1", "OF1", "FPR", "plain_CF1", "plain_OF1", "plain_FPR")


def measure_tasks(steps: list[Step], scored: int, config: Config) -> list[Row]:
    """A row for each of the first tasks, with those columns of per_task.csv that are DDP's."""
    later = [len(step.classes) for step in steps[scored:]]
    rows = Experiment(steps[:scored], config, later=later).per_task() if scored else []
    return [{key: row[key] for key in COLUMNS} for row in rows]


def find_finished_stages(folder: Path) -> set[str]:
    """The stages that have run with today's settings and code, after all the stages that they need.

    Any other stage's outputs may still lie in the folder, from an earlier experiment.
    """
    params = read_yaml(folder / "params.yaml")
    stages = YAML(typ="safe").load(folder / "dvc.lock")["stages"]
    makers = {out["path"]: name for name, stage in stages.items() for out in stage["outs"]}

    def is_unchanged(dep: dict[str, Any]) -> bool:
        if maker := makers.get(dep["path"]):
            return is_finished(maker) and dep["md5"] in [out["md5"] for out in stages[maker]["outs"]]
        if dep["path"].startswith("artifacts/plan/"):
            file = folder / dep["path"]
            return file.exists() and hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest() == dep["md5"]
        return True

    @cache
    def is_finished(name: str) -> bool:
        recorded = stages[name].get("params", {}).get("params.yaml", {})
        current = {key: reduce(lambda values, part: values.get(part, {}), key.split("."), params) for key in recorded}
        return current == recorded and all(map(is_unchanged, stages[name]["deps"]))

    return set(filter(is_finished, stages))


def require_checkout(folder: Path) -> None:
    if not all((folder / name).is_file() for name in ("params.yaml", "dvc.lock")):
        raise DDPError(f"There is no params.yaml with a dvc.lock in {folder}. Name a checkout of the project.")


def read_progress(folder: Path) -> tuple[list[Row], int, str]:
    """The rows of the tasks that are scored, the number of all tasks, and the split's name."""
    require_checkout(folder)
    config = Config.read(folder / layout.PARAMS)
    if not config.prompts.enabled:
        raise DDPError("`ddp progress` follows DDP's prompts, which are off. Other methods are scored at the end.")
    finished = find_finished_stages(folder)
    files = {task: folder / layout.locate("similarities", task) for task in config.scenario.tasks}
    scored = list(takewhile(lambda task: f"infer@{task}" in finished and files[task].exists(), files))
    if not scored:
        return [], len(files), ""
    outputs = Outputs(folder)
    return measure_tasks(outputs.list_steps(["prompts"]), len(scored), config), len(files), outputs.index.splits[1]
