"""Choose any settings on `data.tune_split`, decide, and write every metric and curve."""

import csv
from collections.abc import Iterable, Iterator

from ddp.base.files import write_bytes, write_csv, write_json
from ddp.decide import tuning
from ddp.decide.experiment import Row
from ddp.decide.metrics import describe_overlap, round_figures, warn_of_one_sided_classes
from ddp.experiments import layout
from ddp.experiments.outputs import Outputs

SWEEP_COLUMNS = ["tau_max", "gamma", *(f"{kind}_{name}" for kind in ("last", "avg") for name in ("CF1", "OF1", "FPR"))]


def write_table(name: str, rows: Iterable[Row], split: str, columns: Iterable[str] = ()) -> None:
    named = [round_figures(row) | {"split": split} for row in rows]
    write_csv(layout.METRICS / f"{name}.csv", named, named[0] if named else [*columns, "split"])


def list_losses(outputs: Outputs) -> Iterator[Row]:
    """Of every method and task, with the epochs counted through the whole run."""
    files = {task: layout.locate("losses", task).read_text().splitlines() for task in outputs.tasks}
    by_method = {"DDP": {task: [float(row["loss"]) for row in csv.DictReader(lines)] for task, lines in files.items()}}
    by_method |= {about["title"]: about["losses"] for about in outputs.methods.values()}
    for method, by_task in by_method.items():
        losses = [(task, loss) for task, own in by_task.items() for loss in own]
        for epoch, (task, loss) in enumerate(losses, 1):
            yield {"method": method, "task": int(task[1:]), "epoch": epoch, "loss": loss}


def main() -> None:
    outputs = Outputs()
    index = outputs.index
    chosen = tuning.choose(outputs.open_experiment(for_tuning=True)) if index.tune_count else {}
    experiment, swept = outputs.open_chosen(chosen)
    warn_of_one_sided_classes(experiment.steps[-1].classes, experiment.steps[-1].labels)
    summary = round_figures(experiment.summary())
    summary |= {name: value for name, value in {"chosen": chosen, "overlap": index.overlap}.items() if value}
    write_json(layout.SUMMARY, summary)
    for name in ("per_task", "per_class", "ap_matrix", "curves"):
        write_table(name, getattr(experiment, name)(), experiment.split)
    write_table("pcd_sweep", tuning.sweep(swept) if swept.has_prompts else [], swept.split, SWEEP_COLUMNS)
    write_table("loss", list_losses(outputs), index.splits[0], ["method", "task", "epoch", "loss"])
    for task in outputs.tasks:
        write_bytes(layout.METRICS / "loss" / f"{task}.csv", layout.locate("losses", task).read_bytes())
    write_json(layout.METRICS / "environment.json", outputs.list_environments())

    if chosen:
        settings = [f"{key}={value:g}" for key, value in tuning.list_settings(chosen).items()]
        print(f"Chosen on {swept.split}:", ", ".join([*settings, "each method's threshold."]))
    print(f"After the last task, on {experiment.split}:")
    for result in experiment.results.values():
        figures = ", ".join(f"{name} {value:.1f}" for name, value in result.outcomes[-1].metrics.items())
        print(f"  {result.title}: {figures}")
    if index.overlap:
        print(describe_overlap(index.overlap, len(index.eval_rows)))
