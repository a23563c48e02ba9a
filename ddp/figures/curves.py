"""The report's plots of cached scores: the paper's Figures 6, 3c, 4a, A.1 and A.2."""

import numpy as np
from matplotlib.figure import Figure

from ddp.decide.experiment import Experiment
from ddp.decide.gated import gated_logit
from ddp.decide.pcd import temperatures
from ddp.figures.canvas import encoded, plain_text

RULES = {"plain_": "Prompts alone", "": "With PCD", "gate_": "Gate alone", "gated_": "Gated"}
COLOURS = {"plain_": "#999999", "": "#0072b2", "gate_": "#e69f00", "gated_": "#009e73"}


def _row(count: int) -> tuple[Figure, np.ndarray]:
    """Fixed margins: automatic layout would double the time that a report takes."""
    figure = Figure((10, 2.9))
    figure.subplots_adjust(left=0.06, right=0.96, top=0.89, bottom=0.17, wspace=0.3)
    return figure, figure.subplots(1, count, squeeze=False)[0]


@plain_text()
def over_tasks(experiment: Experiment) -> bytes:
    figure, panels = _row(4)
    for axes, name in zip(panels, ("mAP", "CF1", "OF1", "FPR"), strict=True):
        for prefix in (prefix for prefix in RULES if prefix in experiment.outcomes):
            values = [outcome.metrics[name] for outcome in experiment.outcomes[prefix]]
            axes.plot(
                experiment.seen,
                values,
                ".--" if prefix == "gate_" else ".-",
                color=COLOURS[prefix],
                label=RULES[prefix],
            )
        axes.set(title=f"{name}, %", xlabel="classes seen", xticks=experiment.seen[:: -(-len(experiment.seen) // 6)])
    figure.subplots_adjust(top=0.8)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=4, frameon=False)
    return encoded(figure)


@plain_text()
def confidences(experiment: Experiment) -> bytes:
    step, pcd = experiment.steps[-1], experiment.config.pcd
    logits = {"plain_": step.margins, "": step.margins / temperatures(experiment.seen, pcd)[-1]}
    if step.gate is not None:
        logits["gated_"] = gated_logit(step.margins, step.gate, experiment.config.gate)
    figure, panels = _row(len(logits))
    for axes, (prefix, values) in zip(panels, logits.items(), strict=True):
        for label, name, colour in ((0, "absent", "#d55e00"), (1, "present", "#0072b2")):
            counts, edges = np.histogram((1 + np.tanh(values[step.labels == label] / 2)) / 2, 25, (0, 1))
            axes.stairs(
                100 * counts / max(counts.sum(), 1), edges, fill=True, alpha=0.55, color=colour, label=f"truly {name}"
            )
        axes.axvline(0.5 if prefix == "gated_" else pcd.threshold, color="black", linewidth=0.8, linestyle="--")
        rate = experiment.outcomes[prefix][-1].metrics["FPR"]
        axes.set(title=f"{RULES[prefix]}: FPR {rate:.1f}%", xlabel="confidence", ylabel="% of its kind")
    panels[0].legend(fontsize=8, framealpha=0.7, loc="upper center")
    return encoded(figure)


@plain_text()
def pcd_sweep(experiment: Experiment) -> bytes:
    pcd, rows = experiment.config.pcd, list(experiment.sweep())
    figure, (schedule, last, *grids) = _row(4)
    for gamma in sorted({0.2, 0.5, 0.9, pcd.gamma}):
        style = {"color": "black", "marker": "."} if gamma == pcd.gamma else {"alpha": 0.6}
        schedule.plot(
            experiment.seen,
            temperatures(experiment.seen, pcd.updated({"gamma": gamma})),
            label=f"γ = {gamma:g}",
            **style,
        )
    schedule.set(
        title="τ after each task", xlabel="classes seen", xticks=experiment.seen[:: -(-len(experiment.seen) // 6)]
    )
    schedule.legend(fontsize=8, frameon=False)
    taus, gammas = (sorted({row[key] for row in rows}) for key in ("tau_max", "gamma"))
    for axes, name in zip(grids, ("CF1", "OF1"), strict=True):
        last.plot(taus, [row[f"last_{name}"] for row in rows if row["gamma"] == pcd.gamma], ".-", label=name)
        values = np.reshape([row[f"avg_{name}"] for row in rows], (len(taus), len(gammas))).T
        figure.colorbar(axes.imshow(values, origin="lower", aspect="auto"), pad=0.02, format="%.1f")
        axes.plot(taus.index(pcd.tau_max), gammas.index(pcd.gamma), "o", color="white", markeredgecolor="black")
        axes.set_xticks(range(0, len(taus), 2), [f"{tau:g}" for tau in taus[::2]])
        axes.set_yticks(range(0, len(gammas), 2), [f"{gamma:g}" for gamma in gammas[::2]])
        axes.set(title=f"Average {name}, γ upwards", xlabel="τ_max")
    last.axvline(pcd.tau_max, color="black", linewidth=0.8, linestyle="--")
    last.set(title="Last F1, %", xlabel="τ_max")
    last.legend(fontsize=8, frameon=False)
    return encoded(figure)
