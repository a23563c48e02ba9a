"""The experiment that the cached scores describe."""

from ddp.decide.experiment import Experiment, Step
from ddp.store.similarities import margins_by_task
from stages import layout


def read_experiment() -> Experiment:
    index, tasks = layout.read_index(), layout.read_split().tasks
    held = index.images.rows(index.eval_rows)
    steps: list[Step] = []
    for task, margins in zip(
        tasks.values(), margins_by_task([layout.similarities(name) for name in tasks]), strict=True
    ):
        seen = (steps[-1].classes if steps else []) + task.classes
        steps.append(Step(seen, held.columns(seen).labels[task.evaluate], margins[task.evaluate]))
    return Experiment(steps, layout.read_config())
