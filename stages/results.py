"""The experiment that the cached scores describe."""

import json
from typing import Any

import numpy as np

from ddp import extensions
from ddp.config import Config
from ddp.decide.experiment import Experiment, Step
from ddp.methods.prompts.similarities import margins_by_task
from stages import layout


def _enabled_methods() -> dict[str, str]:
    """With their titles."""
    about = {
        name: json.loads((layout.method(name) / "method.json").read_bytes()) for name in extensions.listed("methods")
    }
    return {name: method["title"] for name, method in about.items() if method["enabled"]}


def read_experiment() -> Experiment:
    config = Config.read(layout.PARAMS)
    index = layout.read_index()
    tasks = layout.read_split().tasks
    held = index.images.rows(index.eval_rows)
    methods = _enabled_methods()
    folders = {name: layout.method(name) for name in methods} | ({"gate": layout.GATE} if config.gate.enabled else {})
    steps: list[Step] = []
    seen: list[str] = []
    for name, margins in zip(tasks, margins_by_task([layout.similarities(name) for name in tasks]), strict=True):
        seen = seen + tasks[name].classes
        rows = tasks[name].evaluate
        scores = {method: np.load(folder / f"{name}.npz")["scores"][rows] for method, folder in folders.items()}
        steps.append(Step(seen, held.columns(seen).labels[rows], scores | {"prompts": margins[rows]}))
    return Experiment(steps, config, methods)


def read_environments() -> list[dict[str, Any]]:
    """Each environment, with the stages whose results come from it."""
    stages: dict[bytes, list[str]] = {}
    for file in sorted(layout.ENVIRONMENTS.glob("*.json")):
        stages.setdefault(file.read_bytes(), []).append(file.stem)
    return [json.loads(content) | {"stages": names} for content, names in stages.items()]
