"""PCD over a grid of its settings, and choosing those and every threshold on images that the report does not use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ddp.decide.experiment import PAPERS_RULE, Experiment, Row
from ddp.decide.metrics import Ranking
from ddp.decide.rules.gated import SLOPE
from ddp.paper.pcd import PcdConfig, compute_least_margin, compute_temperatures

TAUS = 41
GAMMAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
PCD_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
THRESHOLDS = 200  # that are tried for any other rule or method
Figures = dict[str, np.ndarray]  # CF1, OF1 and FPR, as [tasks, candidates]


def _measure(experiment: Experiment, name: str, thresholds: np.ndarray) -> Figures:
    """Of a rule's or a method's scores, under each column of `thresholds`, [tasks, candidates]."""
    by_task = []
    for task, step in enumerate(experiment.steps):
        decision = experiment.decide(name, task)
        assert decision
        by_task.append(Ranking(decision.scores, step.labels).measure(thresholds[task]))
    return {key: np.stack([figures[key] for figures in by_task]) for key in by_task[0]}


def measure_pcd(experiment: Experiment, candidates: Sequence[PcdConfig]) -> Figures:
    margins = [
        [compute_least_margin(tau, pcd) for tau in compute_temperatures(experiment.seen, pcd)] for pcd in candidates
    ]
    return _measure(experiment, PAPERS_RULE, np.array(margins).T)


def _find_best(figures: Figures) -> int:
    """The first candidate with the best mean of CF1 and OF1 over the tasks."""
    return int((figures["CF1"] + figures["OF1"]).mean(0).round(6).argmax())


def list_candidates(experiment: Experiment, threshold: float) -> list[PcdConfig]:
    """τ_max rises in equal ratios, until it would reject three in four true tags. The run's own is among them."""
    own = experiment.config.pcd
    last = experiment.steps[-1]
    margins = last.scores["prompts"][last.labels == 1]
    least = compute_least_margin(1, PcdConfig(threshold=threshold))
    highest = max(2, np.quantile(margins, 0.75) / least) if least > 0 else 1
    taus = {own.tau_max, *(float(f"{tau:.3g}") for tau in np.geomspace(1, highest, TAUS))}
    grid = product(sorted(taus), sorted({*GAMMAS, own.gamma}))
    return [PcdConfig(tau_max=tau, gamma=gamma, threshold=threshold) for tau, gamma in grid]


def sweep(experiment: Experiment) -> Iterator[Row]:
    candidates = list_candidates(experiment, experiment.config.pcd.threshold)
    figures = measure_pcd(experiment, candidates)
    for column, pcd in enumerate(candidates):
        row = {"tau_max": pcd.tau_max, "gamma": pcd.gamma}
        row |= {f"last_{name}": float(values[-1, column]) for name, values in figures.items()}
        yield row | {f"avg_{name}": float(values[:, column].mean()) for name, values in figures.items()}


def _choose_threshold(experiment: Experiment, name: str) -> float | None:
    """One for all classes and tasks. Of equally good ones, the nearest to its own."""
    decision = experiment.decide(name, len(experiment.steps) - 1)
    if decision is None or decision.threshold is None:
        return None
    labels = experiment.steps[-1].labels
    ends = np.quantile(decision.scores, 0.05), np.quantile(decision.scores[labels == 1], 0.95)
    candidates = np.append(np.linspace(*ends, THRESHOLDS), decision.threshold).round(4)
    candidates = candidates[np.argsort(np.abs(candidates - decision.threshold), kind="stable")]
    figures = _measure(experiment, name, np.tile(candidates, (len(experiment.steps), 1)))
    return float(candidates[_find_best(figures)])


def choose(experiment: Experiment) -> Row:
    """What summary.json has under `chosen`: some settings, and the thresholds of the other rules and the methods."""
    config = experiment.config
    found = {name: _choose_threshold(experiment, name) for name in experiment.names if name != PAPERS_RULE}
    thresholds = {name: value for name, value in found.items() if value is not None}
    chosen: Row = {"split": experiment.split}
    if experiment.has_prompts:
        candidates = [config.pcd, *(pcd for own in PCD_THRESHOLDS for pcd in list_candidates(experiment, own))]
        chosen["pcd"] = candidates[_find_best(measure_pcd(experiment, candidates))].model_dump()
    if "gated" in thresholds:  # as a setting, since the model file decides by it
        chosen["gate"] = {"centre": round(config.gate.centre + thresholds.pop("gated") / SLOPE, 4)}
    return chosen | {"thresholds": thresholds}


def list_settings(chosen: Row) -> Row:
    """Under keys such as "pcd.gamma"."""
    return {f"{section}.{key}": value for section in ("pcd", "gate") for key, value in chosen.get(section, {}).items()}


def apply(chosen: Row, experiment: Experiment) -> Experiment:
    config = experiment.config.updated(list_settings(chosen))
    return replace(experiment, config=config, thresholds=chosen.get("thresholds", {}))
