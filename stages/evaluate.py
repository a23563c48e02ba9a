"""Decide, and write every metric and curve."""

from ddp.base.files import write_bytes, write_csv, write_json
from ddp.decide.metrics import describe_overlap, round_figures, warn_of_one_sided_classes
from stages import layout
from stages.results import read_environments, read_experiment


def main() -> None:
    experiment = read_experiment()
    warn_of_one_sided_classes(experiment.steps[-1].classes, experiment.steps[-1].labels)
    index = layout.read_index()
    summary = experiment.summary() | ({"overlap": index.overlap} if index.overlap else {})
    write_json(layout.METRICS / "summary.json", round_figures(summary))
    tables = {"per_task": experiment.per_task(), "per_class": experiment.per_class(), "pcd_sweep": experiment.sweep()}
    tables["ap_matrix"] = experiment.ap_matrix()
    for name, table in tables.items():
        rows = list(map(round_figures, table))
        write_csv(layout.METRICS / f"{name}.csv", rows, rows[0])
    for task in layout.read_split().tasks:
        write_bytes(layout.METRICS / "loss" / f"{task}.csv", layout.locate("losses", task).read_bytes())
    write_json(layout.METRICS / "environment.json", read_environments())
    if losses := experiment.pcd_losses():
        falls = " and ".join(f"{name} from {before:.1f} to {after:.1f}" for name, (before, after) in losses.items())
        print(f"PCD lowers the last {falls}.", end=" ")
        print("A smaller pcd.tau_max would suit these margins: see metrics/pcd_sweep.csv.")
    for result in experiment.results.values():
        figures = ", ".join(f"{name} {value:.1f}" for name, value in result.outcomes[-1].metrics.items())
        print(f"{result.title}, last: {figures}")
    if index.overlap:
        print(describe_overlap(index.overlap, len(index.eval_rows)))
