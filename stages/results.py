"""The experiment that the cached scores describe."""

import numpy as np

from ddp.decide.experiment import Experiment, Step
from ddp.methods.prompts.similarities import margins_by_task
from stages import layout


def read_experiment() -> Experiment:
    config, index, tasks = layout.read_config(), layout.read_index(), layout.read_split().tasks
    held = index.images.rows(index.eval_rows)
    steps: list[Step] = []
    for name, margins in zip(tasks, margins_by_task([layout.similarities(name) for name in tasks]), strict=True):
        seen, rows = (steps[-1].classes if steps else []) + tasks[name].classes, tasks[name].evaluate
        gate = np.load(layout.gate(name))["scores"][rows] if config.gate.enabled else None
        steps.append(Step(seen, held.columns(seen).labels[rows], margins[rows], gate))
    return Experiment(steps, config)
