"""The figures of the tasks that a run has scored so far. It reads DVC's files and takes no lock, so the run goes on."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ddp.base.errors import DDPError
from ddp.base.yaml_text import read_yaml
from ddp.data.dataset import Dataset
from ddp.data.index import Index
from ddp.data.scenario import Split
from ddp.decide.metrics import Ranking
from ddp.methods.prompts.similarities import load_margins
from ddp.paper.pcd import PcdConfig, compute_least_margin, compute_temperatures

Row = dict[str, Any]


def measure_tasks(split: Split, held: Dataset, similarities: Sequence[Path], pcd: PcdConfig) -> Iterator[Row]:
    """A row for each of the first tasks, which `similarities` belong to. The columns are named as in per_task.csv."""
    seen = list(split.seen.values())
    for index, (margins, task) in enumerate(zip(load_margins(similarities), split.tasks.values(), strict=False)):
        labels = held.rows(task.evaluate).columns(split.classes[: seen[index]]).labels
        ranking = Ranking(margins[task.evaluate], labels)
        tau = compute_temperatures(seen, pcd)[index]
        plain = ranking.above(compute_least_margin(1, pcd)).metrics
        row = {"task": index + 1, "classes": seen[index], "tau": tau}
        row |= ranking.above(compute_least_margin(tau, pcd)).metrics
        yield row | {f"plain_{name}": plain[name] for name in ("CF1", "OF1", "FPR")}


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


def read_progress(folder: Path) -> tuple[list[Row], int]:
    """The rows of the tasks that are scored, and the number of all tasks."""
    if not all((folder / name).is_file() for name in ("params.yaml", "dvc.lock")):
        raise DDPError(f"There is no params.yaml with a dvc.lock in {folder}. Name a checkout of the project.")
    params = read_yaml(folder / "params.yaml")
    finished = find_finished_stages(folder)
    files = {task: folder / "artifacts" / "similarities" / f"{task}.npz" for task in params["scenario"]["tasks"]}
    scored = list(takewhile(lambda task: f"infer@{task}" in finished and files[task].exists(), files))
    if not scored:
        return [], len(files)
    bases = dict.fromkeys(("generated", "downloads", "data"), folder)  # no image is opened
    index = Index.load(folder / "artifacts" / "data" / "index.json", bases)
    split = Split.model_validate_json((folder / "artifacts" / "split.json").read_bytes())
    held = index.images.rows(index.eval_rows)
    rows = measure_tasks(split, held, [files[task] for task in scored], PcdConfig.parse(params["pcd"], "pcd"))
    return list(rows), len(files)
