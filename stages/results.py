"""The experiment that the cached scores describe."""

import json
from typing import Any

import numpy as np

from ddp import extensions
from ddp.base.arrays import read_arrays
from ddp.config import Config
from ddp.decide.experiment import Experiment, Step
from ddp.methods.prompts.similarities import margins_by_task
from stages import layout

GATE_KEYS = {"gate": "scores", "partner": "partner"}


def _enabled_methods() -> dict[str, str]:
    """With their titles."""
    about = {name: read_arrays(layout.state(name))[1] for name in extensions.listed("methods")}
    return {name: method["title"] for name, method in about.items() if method["enabled"]}


def read_experiment() -> Experiment:
    config = Config.read(layout.PARAMS)
    index = layout.read_index()
    tasks = layout.read_split().tasks
    held = index.images.rows(index.eval_rows)
    methods = _enabled_methods()
    whole: list[Step] = []
    seen: list[str] = []
    for name, margins in zip(tasks, margins_by_task([layout.similarities(name) for name in tasks]), strict=True):
        seen = seen + tasks[name].classes
        scores = {method: np.load(layout.method(method) / f"{name}.npz")["scores"] for method in methods}
        if config.gate.enabled:
            gates = np.load(layout.GATE / f"{name}.npz")
            scores |= {method: gates[key] for method, key in GATE_KEYS.items() if key in gates}
        whole.append(Step(seen, held.columns(seen).labels, scores | {"prompts": margins}))
    steps = [step.rows(task.evaluate) for step, task in zip(whole, tasks.values(), strict=True)]
    return Experiment(steps, config, methods, whole)


def read_environments() -> list[dict[str, Any]]:
    """Each environment, with the stages whose results come from it."""
    stages: dict[bytes, list[str]] = {}
    for file in sorted(layout.ENVIRONMENTS.glob("*.json")):
        stages.setdefault(file.read_bytes(), []).append(file.stem)
    return [json.loads(content) | {"stages": names} for content, names in stages.items() if json.loads(content)]
