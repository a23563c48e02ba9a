"""The figures of one of the paper's runs on CLIP, from the similarities in results/ and your own copy of VOC.

python -m benchmarks.rescore results/RUN VOC_FOLDER [KEY=VALUE ...] [--plot FILE]

It prints each finished task's figures, and then the last one's over τ_max and γ. A key is of `pcd` or `gate`.
It needs neither CLIP nor torch.
"""

import argparse
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
from tabulate import tabulate

from ddp.base.errors import DDPError, reporting
from ddp.base.files import write_bytes
from ddp.base.settings import parse_assignments
from ddp.base.yaml_text import read_yaml
from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.scenario import Split, split_tasks
from ddp.decide.experiment import Experiment, Step
from ddp.decide.tuning import measure_pcd
from ddp.experiments.settings import derive_settings
from ddp.methods.prompts.similarities import Margins
from ddp.readers.read import read_both_sets

METRICS = ("mAP", "CF1", "OF1")
TAUS = (1, 2, 3, 4, 5, 7, 10)
GAMMAS = (0.1, 0.2, 0.4, 0.7, 0.9)
MARKERS = "oxs+^v"  # so that two curves which coincide both stay visible
RESCORED = ("pcd.", "gate.centre", "gate.vote")  # the settings that act on cached scores


@dataclass(frozen=True)
class Run:
    """A folder of results/, with the data that it is about."""

    folder: Path
    notes: dict[str, Any]  # its settings.yaml
    config: Config
    train: Dataset
    held: Dataset

    @classmethod
    def open(cls, folder: Path, data: str, changes: dict[str, Any]) -> Self:
        notes = read_yaml(folder / "settings.yaml")
        chosen = notes["scenario"], notes["backbone"], notes["recipe"]
        config, _ = derive_settings({}, data, *chosen, notes["settings"] | changes)
        return cls(folder, notes, config, *read_both_sets(Path(config.data.path), config.data))

    @cached_property
    def split(self) -> Split:
        return split_tasks(self.config.scenario, self.train, self.held)

    @property
    def gate_folder(self) -> Path:
        """The gate does not depend on the prompts, so several runs may share one."""
        return self.folder / self.notes.get("gate", "gate")

    def list_finished(self, folder: Path) -> list[Path]:
        files = list(takewhile(Path.exists, (folder / f"{name}.npz" for name in self.split.tasks)))
        for file in files:
            if np.load(file)["images"].tolist() != [path.name for path in self.held.paths]:
                raise DDPError(f"{file} holds the scores of other images than those of {self.config.data.path}.")
        return files

    def read_experiment(self) -> Experiment:
        """Of the finished tasks."""
        split = self.split
        finished, gates = self.list_finished(self.folder), self.list_finished(self.gate_folder)
        seen = list(split.seen.values())
        margins = Margins(lambda task: finished[task].read_bytes(), seen)
        labels = self.held.columns(split.classes).labels
        steps = []
        for number, task in enumerate(list(split.tasks.values())[: len(finished)]):
            scores = {"prompts": margins[number]}
            if len(gates) >= len(finished):
                scores["gate"] = np.load(gates[number])["scores"].astype(np.float32)
            steps.append(
                Step(split.classes[: seen[number]], labels[:, : seen[number]], scores, np.array(task.evaluate))
            )
        return Experiment(steps, self.config, split=self.held.split, later=seen[len(finished) :])


def list_curves(experiment: Experiment, authors: dict[str, dict[str, list[float]]]) -> dict[str, np.ndarray]:
    """Each rule's figures and the authors', [tasks, metrics]. Theirs are for the last tasks, and NaN before."""
    curves = {
        result.title: np.array([[outcome.metrics[name] for name in METRICS] for outcome in result.outcomes])
        for result in experiment.results.values()
    }
    for title, figures in authors.items():
        known = np.array([figures[name] for name in METRICS]).T
        curves[title] = np.pad(known, [(len(experiment.seen) - len(known), 0), (0, 0)], constant_values=np.nan)
    return curves


def _show(figures: np.ndarray) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures) if np.isfinite(figures).all() else ""


def print_curves(curves: dict[str, np.ndarray], finished: int, total: int) -> None:
    rows = [[str(task + 1), *(_show(curve[task]) for curve in curves.values())] for task in range(finished)]
    if finished == total:
        rows.append(["avg", *(_show(curve.mean(0)) for curve in curves.values())])
    print(f"{' / '.join(METRICS)} after each task:")
    print(tabulate(rows, ["task", *curves], "plain"))


def print_sweep(experiment: Experiment) -> None:
    own = experiment.config.pcd
    taus, gammas = sorted({*TAUS, own.tau_max}), sorted({*GAMMAS, own.gamma})
    figures = measure_pcd(
        experiment, [own.updated({"tau_max": tau, "gamma": gamma}) for tau in taus for gamma in gammas]
    )
    both = np.stack([figures["CF1"], figures["OF1"]], -1).reshape(-1, len(taus), len(gammas), 2)
    rows = [
        [f"{tau:g}", *map(_show, both[:, row].mean(0)), _show(both[-1, row, gammas.index(own.gamma)])]
        for row, tau in enumerate(taus)
    ]
    print("\nCF1 / OF1 with PCD, as the mean over the tasks for each γ, and after the last task:")
    print(tabulate(rows, ["τ_max", *(f"γ = {gamma:g}" for gamma in gammas), "last"], "plain"))
    print(f"These are of the split `{experiment.split}`, so choose no setting by them.")


def draw_curves(curves: dict[str, np.ndarray], seen: list[int], path: Path) -> None:
    from matplotlib.figure import Figure

    from ddp.figures.canvas import encode_figure, plain_text

    with plain_text:
        figure = Figure((10, 3.2), layout="constrained")
        for axes, (column, name) in zip(figure.subplots(1, len(METRICS)), enumerate(METRICS), strict=True):
            for (title, curve), marker in zip(curves.items(), cycle(MARKERS)):
                axes.plot(seen[: len(curve)], curve[:, column], marker=marker, fillstyle="none", label=title)
            axes.set(title=f"{name}, %", xlabel="classes seen", xticks=seen)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(curves), frameon=False)
        write_bytes(path, encode_figure(figure))


def report(run: Run, plot: Path | None = None) -> None:
    experiment = run.read_experiment()
    finished, total = len(experiment.steps), len(experiment.seen)
    print(f"{finished} of {total} tasks are finished.")
    if finished:
        curves = list_curves(experiment, run.notes.get("authors", {}))
        print_curves(curves, finished, total)
        print_sweep(experiment)
        if plot:
            draw_curves(curves, experiment.seen, plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="with a settings.yaml")
    parser.add_argument("data")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="a PNG of our figures and the authors', task by task")
    arguments = parser.parse_intermixed_args()
    changes = parse_assignments(arguments.settings)
    if others := [key for key in changes if not key.startswith(RESCORED)]:
        raise DDPError(
            f"{others[0]} would need a new run. Only pcd.*, gate.centre and gate.vote act on a finished one."
        )
    report(Run.open(arguments.folder, arguments.data, changes), arguments.plot)


if __name__ == "__main__":
    with reporting():
        main()
