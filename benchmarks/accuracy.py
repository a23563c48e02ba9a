"""The scenarios of grids/fast-voc.yaml on params.yaml's data, backbone and recipe: the mean ± half the range."""

import argparse
import statistics
from pathlib import Path

from ddp.base.errors import DDPError, reporting
from ddp.experiments.grid import Grid
from ddp.experiments.running import Project
from ddp.experiments.table import HEADINGS, rows_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = list(range(parser.parse_args().seeds))
    project = Project()
    grid = Grid.read(Path("grids/fast-voc.yaml"))
    grid = grid.updated({"data": None, "backbone": None, "recipe": None, "seeds": seeds})
    cells = list(grid.cells(project.params))
    summaries = project.results(cells)
    print("| Scenario | Decision | Last mAP | Last CF1 | Last OF1 | Avg. mAP |\n|---|---|--:|--:|--:|--:|")
    for row in rows_of(cells, summaries, grid.methods):
        if row.runs:
            columns = [row.values[heading] for heading in HEADINGS[:4]]
            texts = [f"{statistics.mean(values):.2f} ± {(max(values) - min(values)) / 2:.2f}" for values in columns]
            print(f"| {' | '.join([row.scenario, row.method, *texts])} |")
    if None in summaries:
        raise DDPError("Some experiments failed, and are left out.")


if __name__ == "__main__":
    with reporting():
        main()
