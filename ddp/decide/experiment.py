"""An experiment's figures after every task, under every decision rule and for every method, from cached scores.

Scores are read when they are needed and dropped afterwards, so the memory does not grow with the tasks or the methods.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ddp import extensions
from ddp.config import Config
from ddp.decide.evidence import Decision, Evidence
from ddp.decide.metrics import Outcome, Ranking, judge, measure_forgetting, summarise
from ddp.paper.pcd import compute_temperatures

PAPERS_RULE = "pcd"  # its figures stand at the top of the summary, and its columns have no prefix
Row = dict[str, Any]


@dataclass(frozen=True)
class LazyScores(Mapping[str, np.ndarray]):
    methods: Sequence[str]
    read: Callable[[str], np.ndarray]
    rows: np.ndarray | slice

    def __getitem__(self, method: str) -> np.ndarray:
        if method not in self.methods:
            raise KeyError(method)
        return self.read(method)[self.rows]

    def __contains__(self, method: object) -> bool:
        return method in self.methods

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    def __len__(self) -> int:
        return len(self.methods)


@dataclass(frozen=True)
class Step:
    """The seen classes after one task. Arrays are [images, classes]."""

    classes: list[str]
    all_labels: np.ndarray  # of all the split's images
    all_scores: Mapping[str, np.ndarray]  # of each method
    counted: np.ndarray | None = None  # the images that count after this task, if not all

    @property
    def rows(self) -> np.ndarray | slice:
        return slice(None) if self.counted is None else self.counted

    @property
    def labels(self) -> np.ndarray:
        return self.all_labels[self.rows]

    @property
    def scores(self) -> Mapping[str, np.ndarray]:
        return LazyScores(list(self.all_scores), self.all_scores.__getitem__, self.rows)


class Result(NamedTuple):
    """Of one rule or method."""

    title: str
    prefix: str  # of its columns
    outcomes: list[Outcome]  # after each task
    fixed_ap: list[np.ndarray]  # of each seen class after each task, on all evaluation images

    def summary(self) -> Row:
        return summarise(self.outcomes) | {"fixed_forgetting": measure_forgetting(self.fixed_ap)}

    def ap_matrix(self) -> np.ndarray:
        """The mean AP of each task's classes (columns) after each task (rows). NaN where there is none."""
        spans = list(pairwise([0, *map(len, self.fixed_ap)]))
        matrix = np.full((len(spans), len(spans)), np.nan)
        for after, ap in enumerate(self.fixed_ap):
            for task, (start, stop) in enumerate(spans[: after + 1]):
                if not np.isnan(ap[start:stop]).all():
                    matrix[after, task] = np.nanmean(ap[start:stop])
        return matrix


@dataclass(frozen=True)
class Experiment:
    """On one split."""

    steps: list[Step]
    config: Config
    methods: Mapping[str, str] = field(default_factory=dict)  # the title of each method that decides for itself
    split: str = "test"
    thresholds: Mapping[str, float] = field(default_factory=dict)  # in place of the own ones of rules and methods
    later: Sequence[int] = ()  # the number of classes after each task that is not scored yet

    @property
    def seen(self) -> list[int]:
        return [*(len(step.classes) for step in self.steps), *self.later]

    @property
    def has_prompts(self) -> bool:
        return "prompts" in self.steps[0].all_scores

    @property
    def names(self) -> list[str]:
        """Of the rules and the methods. A rule may turn out not to apply."""
        return [*extensions.list_modules("rules"), *self.methods]

    def decide(self, name: str, task: int, on_all: bool = False) -> Decision | None:
        """None for a rule that does not apply, such as one that reads the prompts while they are off."""
        step = replace(self.steps[task], counted=None) if on_all else self.steps[task]
        if name in self.methods:
            return Decision.above(step.scores[name], self.thresholds.get(name, 0))
        evidence = Evidence(step.classes, step.scores, task, self.seen)
        try:
            decision = extensions.load("rules", name).decide(evidence, self.config.section("rules", name))
        except KeyError as error:
            if error.args != ("prompts",):
                raise
            return None
        return Decision.above(decision.scores, self.thresholds[name]) if name in self.thresholds else decision

    @cached_property
    def results(self) -> dict[str, Result]:
        results = {}
        for name in self.names:
            title = self.methods.get(name) or self.config.title("rules", name)
            results[name] = Result(title, "" if name == PAPERS_RULE else f"{name}_", [], [])
        for task, step in enumerate(self.steps):
            for name, result in list(results.items()):
                decision = self.decide(name, task)
                on_all = decision and self.decide(name, task, on_all=True)
                if decision and on_all:
                    result.outcomes.append(judge(decision.scores, decision.present, step.labels))
                    result.fixed_ap.append(Ranking(on_all.scores, step.all_labels).ap)
                else:
                    del results[name]
        return results

    def summary(self) -> Row:
        summaries = {name: result.summary() for name, result in self.results.items()}
        return {"split": self.split} | summaries.pop(PAPERS_RULE, {}) | summaries

    def ap_matrix(self) -> Iterator[Row]:
        for name, result in self.results.items():
            matrix = result.ap_matrix()
            for after, task in zip(*np.tril_indices(len(matrix)), strict=True):
                yield {"method": name, "after_task": after + 1, "task": task + 1, "AP": float(matrix[after, task])}

    def curves(self) -> Iterator[Row]:
        """A row for each method and task."""
        for result in self.results.values():
            for task, outcome in enumerate(result.outcomes, 1):
                yield {"method": result.title, "task": task} | outcome.metrics

    def per_task(self) -> Iterator[Row]:
        taus = compute_temperatures(self.seen, self.config.pcd)
        for index, (step, tau) in enumerate(zip(self.steps, taus, strict=False)):
            row = {"task": index + 1, "classes": len(step.classes), "images": len(step.labels), "tau": tau}
            for result in self.results.values():
                row |= {result.prefix + name: value for name, value in result.outcomes[index].metrics.items()}
            yield row

    def per_class(self) -> Iterator[Row]:
        """After the last task."""
        step = self.steps[-1]
        for index, (name, positives) in enumerate(zip(step.classes, (step.labels == 1).sum(0).tolist(), strict=True)):
            row = {"class": name, "task": 1 + sum(count <= index for count in self.seen), "positives": positives}
            for result in self.results.values():
                last = result.outcomes[-1]
                row |= {f"{result.prefix}AP": float(last.ap[index]), f"{result.prefix}F1": float(last.f1[index])}
            yield row
