"""An experiment's figures after every task, from its cached scores."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ddp.base.errors import listing
from ddp.config import Config
from ddp.decide.gated import ALONE, gated_logit
from ddp.decide.metrics import Outcome, Ranking, summary
from ddp.decide.pcd import PcdConfig, logit, temperatures

log = logging.getLogger(__name__)

TAU_GRID = (1, 2, 3, 4, 5, 6, 7, 8, 10)
GAMMA_GRID = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
Row = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """The seen classes on the images that count after one task. Arrays are [images, classes]."""

    classes: list[str]
    labels: np.ndarray
    margins: np.ndarray
    gate: np.ndarray | None = None


def warn_of_absent_classes(classes: list[str], labels: np.ndarray) -> None:
    if absent := [repr(name) for name, found in zip(classes, (labels == 1).any(0), strict=True) if not found]:
        log.warning("Left out of the means, for want of a positive among the evaluation images: %s.", listing(absent))


class Experiment:
    def __init__(self, steps: list[Step], config: Config) -> None:
        self.steps, self.config = steps, config
        self.seen = [len(step.classes) for step in steps]
        self.rankings = [Ranking(step.margins, step.labels) for step in steps]

    def under(self, pcd: PcdConfig) -> list[Outcome]:
        taus = temperatures(self.seen, pcd)
        return [ranking.above(tau * logit(pcd.threshold)) for ranking, tau in zip(self.rankings, taus, strict=True)]

    @cached_property
    def outcomes(self) -> dict[str, list[Outcome]]:
        """For each way of deciding, under the prefix of its columns. The prompts under PCD have none."""
        pcd = self.config.pcd
        outcomes = {"": self.under(pcd), "plain_": self.under(pcd.updated({"tau_max": 1}))}
        for step in self.steps:
            if step.gate is not None:
                logits = gated_logit(step.margins, step.gate, self.config.gate)
                outcomes.setdefault("gate_", []).append(Ranking(step.gate, step.labels).above(ALONE))
                outcomes.setdefault("gated_", []).append(Ranking(logits, step.labels).above(0))
        return outcomes

    def summary(self) -> Row:
        gated = {"gated": summary(self.outcomes["gated_"])} if "gated_" in self.outcomes else {}
        return summary(self.outcomes[""]) | gated

    def per_task(self) -> Iterator[Row]:
        for index, (step, tau) in enumerate(zip(self.steps, temperatures(self.seen, self.config.pcd), strict=True)):
            row = {"task": index + 1, "classes": len(step.classes), "images": len(step.labels), "tau": tau}
            for prefix, outcomes in self.outcomes.items():
                row |= {prefix + name: value for name, value in outcomes[index].metrics.items()}
            yield row

    def per_class(self) -> Iterator[Row]:
        """After the last task."""
        step = self.steps[-1]
        for index, name in enumerate(step.classes):
            task = 1 + sum(count <= index for count in self.seen)
            row = {"class": name, "task": task, "positives": int((step.labels[:, index] == 1).sum())}
            for prefix, (*_, last) in self.outcomes.items():
                row |= {f"{prefix}AP": float(last.ap[index]), f"{prefix}F1": float(last.f1[index])}
            yield row

    def sweep(self) -> Iterator[Row]:
        """Over a grid that includes the experiment's own τ_max and γ."""
        pcd = self.config.pcd
        for tau_max, gamma in product(sorted({*TAU_GRID, pcd.tau_max}), sorted({*GAMMA_GRID, pcd.gamma})):
            figures = summary(self.under(PcdConfig(tau_max=tau_max, gamma=gamma, threshold=pcd.threshold)))
            row = {f"{kind}_{name}": figures[kind][name] for kind in ("last", "avg") for name in ("CF1", "OF1", "FPR")}
            yield {"tau_max": float(tau_max), "gamma": gamma} | row


def rounded(value: Any) -> Any:
    """Figures as the metrics files give them: to four places, and blank where undefined."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    return (None if np.isnan(value) else round(value, 4)) if isinstance(value, float) else value
