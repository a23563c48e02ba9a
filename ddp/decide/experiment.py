"""An experiment's figures after every task, under every decision rule and for every method, from cached scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from ddp import extensions
from ddp.config import Config
from ddp.decide.evidence import Decision, Evidence
from ddp.decide.metrics import Outcome, Ranking, judge, measure_forgetting, summarise
from ddp.paper.pcd import PcdConfig, compute_least_margin, compute_temperatures

TAU_GRID = (1, 2, 3, 4, 5, 6, 7, 8, 10)
GAMMA_GRID = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
NOISE = 0.5  # points of F1, which a few images can make
PAPERS_RULE = "pcd"  # its figures stand at the top of the summary, and its columns have no prefix
Row = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """The seen classes on the images that count after one task. Arrays are [images, classes]."""

    classes: list[str]
    labels: np.ndarray
    scores: dict[str, np.ndarray]  # of each method

    def rows(self, rows: Sequence[int]) -> "Step":
        return Step(self.classes, self.labels[rows], {name: scores[rows] for name, scores in self.scores.items()})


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
    steps: list[Step]
    config: Config
    methods: Mapping[str, str] = field(default_factory=dict)  # the title of each method that decides for itself
    whole: list[Step] = field(default_factory=list)  # the steps on all evaluation images, where they differ

    @property
    def seen(self) -> list[int]:
        return [len(step.classes) for step in self.steps]

    def _decisions(self, steps: list[Step]) -> dict[str, list[Decision]]:
        evidence = [Evidence(step.classes, step.scores, task, self.seen) for task, step in enumerate(steps)]
        found = {}
        for name in extensions.list_modules("rules"):
            rule = extensions.load("rules", name)
            decisions = [rule.decide(known, self.config.section("rules", name)) for known in evidence]
            if all(decisions):
                found[name] = decisions
        for name in self.methods:
            found[name] = [Decision(step.scores[name], step.scores[name] > 0) for step in steps]
        return found

    @cached_property
    def results(self) -> dict[str, Result]:
        whole = self.whole or self.steps
        on_whole = self._decisions(whole)
        results = {}
        for name, decisions in self._decisions(self.steps).items():
            outcomes = [judge(*decision, step.labels) for decision, step in zip(decisions, self.steps, strict=True)]
            pairs = zip(on_whole[name], whole, strict=True)
            fixed_ap = [Ranking(decision.scores, step.labels).ap for decision, step in pairs]
            title = self.methods.get(name) or self.config.title("rules", name)
            results[name] = Result(title, "" if name == PAPERS_RULE else f"{name}_", outcomes, fixed_ap)
        return results

    def summary(self) -> Row:
        summaries = {name: result.summary() for name, result in self.results.items()}
        return summaries.pop(PAPERS_RULE) | summaries

    def pcd_losses(self) -> dict[str, tuple[float, float]]:
        """Each last F1 that PCD lowers visibly: without it, and with it."""
        plain, pcd = (self.results[name].outcomes[-1].metrics for name in ("plain", PAPERS_RULE))
        return {name: (plain[name], pcd[name]) for name in ("CF1", "OF1") if pcd[name] < plain[name] - NOISE}

    def ap_matrix(self) -> Iterator[Row]:
        for name, result in self.results.items():
            matrix = result.ap_matrix()
            for after, task in zip(*np.tril_indices(len(matrix)), strict=True):
                yield {"method": name, "after_task": after + 1, "task": task + 1, "AP": float(matrix[after, task])}

    def per_task(self) -> Iterator[Row]:
        taus = compute_temperatures(self.seen, self.config.pcd)
        for index, (step, tau) in enumerate(zip(self.steps, taus, strict=True)):
            row = {"task": index + 1, "classes": len(step.classes), "images": len(step.labels), "tau": tau}
            for result in self.results.values():
                row |= {result.prefix + name: value for name, value in result.outcomes[index].metrics.items()}
            yield row

    def per_class(self) -> Iterator[Row]:
        """After the last task."""
        step = self.steps[-1]
        for index, name in enumerate(step.classes):
            task = 1 + sum(count <= index for count in self.seen)
            row = {"class": name, "task": task, "positives": int((step.labels[:, index] == 1).sum())}
            for result in self.results.values():
                last = result.outcomes[-1]
                row |= {f"{result.prefix}AP": float(last.ap[index]), f"{result.prefix}F1": float(last.f1[index])}
            yield row

    def sweep(self) -> Iterator[Row]:
        """PCD's figures over a grid that includes the experiment's own τ_max and γ."""
        pcd = self.config.pcd
        rankings = [Ranking(step.scores["prompts"], step.labels) for step in self.steps]
        for tau_max, gamma in product(sorted({*TAU_GRID, pcd.tau_max}), sorted({*GAMMA_GRID, pcd.gamma})):
            taus = compute_temperatures(self.seen, PcdConfig(tau_max=tau_max, gamma=gamma))
            margins = [compute_least_margin(tau, pcd) for tau in taus]
            figures = summarise(list(map(Ranking.above, rankings, margins)))
            row = {f"{kind}_{name}": figures[kind][name] for kind in ("last", "avg") for name in ("CF1", "OF1", "FPR")}
            yield {"tau_max": float(tau_max), "gamma": gamma} | row
