"""The experiment that the cached scores describe."""

import json
from typing import Any

import numpy as np

from ddp import extensions
from ddp.base.arrays import read_arrays
from ddp.config import Config
from ddp.decide.experiment import Experiment, Step
from stages import layout

GATE_KEYS = {"gate": "scores", "partner": "partner"}


def _list_enabled_methods() -> dict[str, str]:
    """With their titles."""
    files = {name: layout.METHODS / name / layout.STATE for name in extensions.list_modules("methods")}
    return {name: read_arrays(file)[1]["title"] for name, file in files.items() if file.exists()}


def read_experiment() -> Experiment:
    config = Config.read(layout.PARAMS)
    index = layout.read_index()
    tasks = layout.read_split().tasks
    held = index.images.rows(index.eval_rows)
    methods = _list_enabled_methods()
    whole: list[Step] = []
    seen: list[str] = []
    for name, margins in zip(tasks, layout.read_margins(), strict=True):
        seen = seen + tasks[name].classes
        scores = {method: np.load(layout.METHODS / method / f"{name}.npz")["scores"] for method in methods}
        if config.gate.enabled:
            gates = np.load(layout.GATE / f"{name}.npz")
            scores |= {method: gates[key] for method, key in GATE_KEYS.items() if key in gates}
        whole.append(Step(seen, held.columns(seen).labels, scores | {"prompts": margins}))
    steps = [step.rows(task.evaluate) for step, task in zip(whole, tasks.values(), strict=True)]
    return Experiment(steps, config, methods, whole)


def read_environments() -> list[dict[str, Any]]:
    """Each environment, with the stages whose results come from it."""
    files = {file.stem: file for file in layout.ENVIRONMENTS.glob("*.json")}
    files |= {f"methods: {file.parent.name}": file for file in layout.METHODS.glob(f"*/{layout.METHOD_ENVIRONMENT}")}
    stages: dict[bytes, list[str]] = {}
    for name, file in sorted(files.items()):
        stages.setdefault(file.read_bytes(), []).append(name)
    return [json.loads(content) | {"stages": names} for content, names in stages.items()]
