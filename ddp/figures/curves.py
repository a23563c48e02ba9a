"""The report's plots of cached scores: the paper's Figures 6, 3c, 4a, A.1 and A.2."""

import math
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import expit

from ddp.decide.experiment import Experiment
from ddp.decide.metrics import NAMES
from ddp.decide.tuning import sweep
from ddp.figures.canvas import encode_figure, plain_text
from ddp.paper.pcd import compute_temperatures

COLOURS = {"plain": "#999999", "pcd": "#0072b2", "gate": "#e69f00", "gated": "#009e73"}
LEGEND_COLUMNS = 5
LEAST_RANGE = 1.0  # of a colour bar, so that rounding does not look like a trend
MATRIX_COLUMNS = 4
MOST_NUMBERED = 6  # tasks


def _make_row(count: int) -> tuple[Figure, np.ndarray]:
    """Fixed margins: automatic layout would double the time that a report takes."""
    figure = Figure((10, 2.9))
    figure.subplots_adjust(left=0.06, right=0.96, top=0.89, bottom=0.17, wspace=0.3)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _label_classes_seen(axes: Axes, title: str, experiment: Experiment) -> None:
    ticks = experiment.seen[:: math.ceil(len(experiment.seen) / MOST_NUMBERED)]
    axes.set(title=title, xlabel="classes seen", xticks=ticks)


@plain_text
def draw_metrics(experiment: Experiment) -> bytes:
    figure, panels = _make_row(4)
    spare = cycle(color_sequences["tab20b"][::2])
    for rule, result in experiment.results.items():
        style: dict[str, Any] = {
            "color": COLOURS.get(rule) or next(spare),
            "linestyle": "--" if rule == "gate" else "-",
        }
        style |= {"zorder": 3, "marker": "."} if rule in COLOURS else {"linewidth": 1, "marker": "x", "markersize": 3}
        for axes, name in zip(panels, NAMES, strict=True):
            values = [outcome.metrics[name] for outcome in result.outcomes]
            axes.plot(experiment.seen, values, label=result.title, **style)
    for axes, name in zip(panels, NAMES, strict=True):
        _label_classes_seen(axes, f"{name}, %", experiment)
    legend = 0.2 * math.ceil(len(experiment.results) / LEGEND_COLUMNS)  # inches
    height = 2.9 + (2 if len(experiment.results) > LEGEND_COLUMNS else 0)
    figure.set_figheight(height)
    figure.subplots_adjust(top=1 - (0.4 + legend) / height, bottom=0.5 / height)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=LEGEND_COLUMNS, frameon=False)
    return encode_figure(figure)


@plain_text
def draw_ap_matrices(experiment: Experiment) -> bytes:
    """On one colour scale. PCD changes no AP."""
    matrices = [(result.title, result.ap_matrix()) for name, result in experiment.results.items() if name != "plain"]
    rows = math.ceil(len(matrices) / MATRIX_COLUMNS)
    figure = Figure((10, 2.4 * rows + 0.1), layout="constrained")
    lowest = min(99, *(np.nanmin(matrix) for _, matrix in matrices))
    tasks = len(experiment.steps)
    ticks = range(0, tasks, math.ceil(tasks / MOST_NUMBERED))
    for place, (title, matrix) in enumerate(matrices, 1):
        axes = figure.add_subplot(rows, MATRIX_COLUMNS, place, title=title, xlabel="classes of task")
        image = axes.imshow(matrix, vmin=lowest, vmax=100, aspect="auto")
        axes.set_xticks(ticks, [str(tick + 1) for tick in ticks])
        axes.set_yticks(ticks, [str(tick + 1) for tick in ticks])
        axes.set_ylabel("after task" if place % MATRIX_COLUMNS == 1 else "")
        for after, task in np.argwhere(~np.isnan(matrix)) if tasks <= MOST_NUMBERED else []:
            colour = "black" if matrix[after, task] > (lowest + 100) / 2 else "white"
            axes.text(task, after, f"{matrix[after, task]:.0f}", ha="center", va="center", color=colour, fontsize=8)
    figure.colorbar(image, ax=figure.axes, label="AP, %", pad=0.02, aspect=20 * rows)
    return encode_figure(figure)


@plain_text
def draw_confidences(experiment: Experiment) -> bytes:
    step = experiment.steps[-1]
    taus = {"plain": 1, "pcd": compute_temperatures(experiment.seen, experiment.config.pcd)[-1], "gated": 1}
    decisions = {rule: own for rule in taus if (own := experiment.decide(rule, len(experiment.steps) - 1))}
    figure, panels = _make_row(len(decisions))
    for axes, (rule, decision) in zip(panels, decisions.items(), strict=True):
        confidences = expit(decision.scores / taus[rule])
        for label, name, colour in ((0, "absent", "#d55e00"), (1, "present", "#0072b2")):
            counts, edges = np.histogram(confidences[step.labels == label], 25, (0, 1))
            shares = 100 * counts / max(counts.sum(), 1)
            axes.stairs(shares, edges, fill=True, alpha=0.55, color=colour, label=f"truly {name}")
        axes.axvline(expit((decision.threshold or 0) / taus[rule]), color="black", linewidth=0.8, linestyle="--")
        result = experiment.results[rule]
        rate = result.outcomes[-1].metrics["FPR"]
        axes.set(title=f"{result.title}: FPR {rate:.1f}%", xlabel="confidence", ylabel="% of its kind")
    panels[0].legend(fontsize=8, framealpha=0.7, loc="upper center")
    return encode_figure(figure)


@plain_text
def draw_sweep(experiment: Experiment) -> bytes:
    pcd = experiment.config.pcd
    rows = list(sweep(experiment))
    figure, (schedule, last, *grids) = _make_row(4)
    figure.subplots_adjust(wspace=0.38)
    for gamma in sorted({0.2, 0.5, 0.9, pcd.gamma}):
        style = {"color": "black", "marker": "."} if gamma == pcd.gamma else {"alpha": 0.6}
        taus = compute_temperatures(experiment.seen, pcd.updated({"gamma": gamma}))
        schedule.plot(experiment.seen, taus, label=f"γ = {gamma:g}", **style)
    _label_classes_seen(schedule, "τ after each task", experiment)
    schedule.legend(fontsize=8, frameon=False)
    taus, gammas = (sorted({row[key] for row in rows}) for key in ("tau_max", "gamma"))
    for axes, name in zip(grids, ("CF1", "OF1"), strict=True):
        last.plot(taus, [row[f"last_{name}"] for row in rows if row["gamma"] == pcd.gamma], ".-", label=name)
        values = np.reshape([row[f"avg_{name}"] for row in rows], (len(taus), len(gammas))).T
        middle = (values.max() + values.min()) / 2
        reach = max(np.ptp(values), LEAST_RANGE) / 2
        image = axes.imshow(values, origin="lower", aspect="auto", vmin=middle - reach, vmax=middle + reach)
        figure.colorbar(image, pad=0.03, ticks=MaxNLocator(5, steps=[1, 2, 5, 10]), format="%g")
        axes.plot(taus.index(pcd.tau_max), gammas.index(pcd.gamma), "o", color="white", markeredgecolor="black")
        axes.set_xticks(range(0, len(taus), 12), [f"{tau:.2g}" for tau in taus[::12]])
        axes.set_yticks(range(0, len(gammas), 2), [f"{gamma:g}" for gamma in gammas[::2]])
        axes.set(title=f"Average {name}, γ upwards", xlabel="τ_max")
    last.axvline(pcd.tau_max, color="black", linewidth=0.8, linestyle="--")
    last.set(title="Last F1, %", xlabel="τ_max")
    last.legend(fontsize=8, frameon=False)
    return encode_figure(figure)
