"""Bx-Cy: which classes each task brings, and which images it trains and is judged on."""

import re
from itertools import accumulate, pairwise

import numpy as np
from pydantic import BaseModel

from ddp.base.errors import DDPError, join_some
from ddp.data.dataset import Dataset, choose_classes
from ddp.sections import ScenarioConfig


class TaskRows(BaseModel):
    classes: list[str]
    train: list[int]  # rows of the training images
    evaluate: list[int]  # rows of the evaluation images that count after this task
    tune: list[int] = []  # the same of the images on which settings are chosen


class Split(BaseModel):
    tasks: dict[str, TaskRows]

    @property
    def classes(self) -> list[str]:
        return [name for task in self.tasks.values() for name in task.classes]

    @property
    def seen(self) -> dict[str, int]:
        """The number of classes after each task."""
        return dict(zip(self.tasks, accumulate(len(task.classes) for task in self.tasks.values()), strict=True))

    def for_training(self) -> "Split":
        return Split(
            tasks={name: task.model_copy(update={"evaluate": [], "tune": []}) for name, task in self.tasks.items()}
        )

    def as_one(self) -> "Split":
        *_, last = self.tasks.values()
        train = sorted({row for task in self.tasks.values() for row in task.train})
        return Split(tasks={"t1": TaskRows(classes=self.classes, train=train, evaluate=last.evaluate)})


def parse_scenario(name: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"B(\d+)-?C(\d+)", name, re.IGNORECASE)):
        raise DDPError(f"The scenario {name!r} should look like B4-C2: 4 classes first, then 2 at a time.")
    return int(match[1]), int(match[2])


def find_boundaries(scenario: ScenarioConfig, classes: int) -> list[int]:
    """The number of classes seen before the first task and after each one."""
    if scenario.base > classes:
        raise DDPError(
            f"{scenario.name} starts with more classes than the data's {classes}. Choose another --scenario."
        )
    return [0, *range(scenario.base or scenario.increment, classes, scenario.increment), classes]


def chain_tasks(scenario: ScenarioConfig, classes: int) -> dict[str, str]:
    """Each task with its predecessor, which is what dvc.yaml loops over."""
    return {f"t{number}": f"t{number - 1}" for number in range(1, len(find_boundaries(scenario, classes)))}


def order_classes(scenario: ScenarioConfig, classes: list[str]) -> list[str]:
    if scenario.order == "sorted":
        return sorted(classes)
    if scenario.order == "shuffle":
        return [sorted(classes)[index] for index in np.random.default_rng(scenario.seed).permutation(len(classes))]
    order = choose_classes(scenario.order, classes, "scenario.order")
    if missing := [repr(name) for name in classes if name not in order]:
        raise DDPError(f"scenario.order must list every class, and lacks {join_some(missing)}.")
    return order


def find_kept_negatives(scenario: ScenarioConfig, dataset: Dataset) -> np.ndarray:
    """Which images count although they have no label. The benchmarks' protocol drops them all."""
    keep = scenario.unlabelled == "keep" or (scenario.unlabelled == "auto" and dataset.benchmark is None)
    return ~(dataset.labels == 1).any(1) & keep


def find_evaluation_rows(scenario: ScenarioConfig, held: Dataset, seen: list[str]) -> np.ndarray:
    return np.flatnonzero((held.columns(seen).labels == 1).any(1) | find_kept_negatives(scenario, held))


def choose_share(dataset: Dataset, share: float) -> np.ndarray:
    """Whether each image is held out. The images of each class, the rarest first, give that share, but never all."""
    present = dataset.labels == 1
    rarity = np.where(present, dataset.positives, len(dataset) + 1)
    groups = np.where(present.any(1), rarity.argmin(1), -1)
    random = np.random.default_rng(0)
    chosen = np.zeros(len(dataset), bool)
    for group in np.unique(groups):
        rows = random.permutation(np.flatnonzero(groups == group))
        chosen[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    return chosen


def check_tasks(scenario: ScenarioConfig, classes: int) -> None:
    expected = chain_tasks(scenario, classes)
    if scenario.tasks != expected:
        raise DDPError(
            f"scenario.tasks does not fit {scenario.name}, which ends with task {len(expected)} on {classes} classes. "
            "The number of stages changes with it, which -S cannot do. This mends it, and keeps all other values: "
            f"ddp configure scenario.base={scenario.base} scenario.increment={scenario.increment}"
        )


def split_tasks(scenario: ScenarioConfig, train: Dataset, held: Dataset, tune: Dataset | None = None) -> Split:
    check_tasks(scenario, len(train.classes))
    train.require_positives("Raise data.limit, add images, or list the classes to keep in data.classes.")
    order = order_classes(scenario, train.classes)
    groups = [order[start:stop] for start, stop in pairwise(find_boundaries(scenario, len(order)))]
    member = np.stack([(train.columns(group).labels == 1).any(1) for group in groups], 1)
    member |= find_kept_negatives(scenario, train)[:, None]
    if scenario.disjoint:
        draws = np.random.default_rng(scenario.seed).random(member.shape) * member
        member &= np.arange(len(groups)) == draws.argmax(1)[:, None]
    if not held.columns(groups[0]).positives.any():
        raise DDPError("No evaluation image shows a class of task t1. Raise data.limit, or add images.")
    if tune is not None and not tune.columns(groups[0]).positives.any():
        raise DDPError("No image of data.tune_split shows a class of task t1. Raise data.limit, or add images.")

    tasks = {}
    seen = []
    for name, group, chosen in zip(chain_tasks(scenario, len(order)), groups, member.T, strict=True):
        rows = np.flatnonzero(chosen)
        train.rows(rows).columns(group).require_positives("scenario.disjoint gave them all to other tasks.")
        seen += group
        evaluated = find_evaluation_rows(scenario, held, seen).tolist()
        tuned = [] if tune is None else find_evaluation_rows(scenario, tune, seen).tolist()
        tasks[name] = TaskRows(classes=group, train=rows.tolist(), evaluate=evaluated, tune=tuned)
    return Split(tasks=tasks)
