"""The paper's ablation tables through DVC's queue. `ddp compare grids/ablations/table-3.yaml` runs one directly.

python -m benchmarks.tables queue 3 4 && dvc exp run --run-all
python -m benchmarks.tables show 3 4
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from ddp.base.errors import DDPError, reporting
from ddp.experiments.grid import Cell, Grid
from ddp.experiments.running import Project
from ddp.experiments.table import COLUMNS, rows_of

TABLES = {
    file.stem.removeprefix("table-"): file for file in sorted(Path(__file__).parents[1].glob("grids/ablations/*"))
}
TABLES |= {f"A.{number}": TABLES[number] for number in "345"}


def cells_of(project: Project, table: str) -> list[Cell]:
    return list(Grid.read(TABLES[table]).cells(project.params))


def waiting() -> set[str]:
    """The experiments of this commit that are queued or running."""
    shown = json.loads(subprocess.check_output([sys.executable, "-m", "dvc", "exp", "show", "--json"]))
    experiments = [experiment for baseline in shown for experiment in baseline.get("experiments") or []]
    states = {own["revs"][0]["name"]: (own.get("executor") or {}).get("state") for own in experiments}
    return {name for name, state in states.items() if state in ("queued", "running")}


def queue(project: Project, tables: list[str]) -> None:
    cells = {project.name_of(cell): cell for table in tables for cell in cells_of(project, table)}
    known = waiting()
    for name, cell in cells.items():
        there = name in known or project.summary(cell) is not None
        if not (there or project.queue(cell)):
            raise DDPError(f"DVC could not queue {cell}.")
        print(name, "is there already" if there else "queued")


def show(project: Project, tables: list[str]) -> None:
    for table in tables:
        cells = cells_of(project, table)
        print(f"| Table {table} |", *(f"{heading} |" for heading in COLUMNS))
        print("|---|" + "--:|" * len(COLUMNS))
        for row in rows_of(cells, project.results(cells, run=False), ["pcd"]):
            if row.runs is not None:
                print("|", *(f"{text} |" for text in row.texts()[1 : 2 + len(COLUMNS)]))
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["queue", "show"])
    parser.add_argument("tables", nargs="+", choices=list(TABLES))
    arguments = parser.parse_args()
    with reporting():
        {"queue": queue, "show": show}[arguments.action](Project(), arguments.tables)
