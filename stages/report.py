"""Build the report from cached outputs."""

import csv
import json

from ddp.base.errors import reporting
from ddp.base.files import write_bytes
from ddp.figures.report import render
from stages import layout
from stages.results import read_environments, read_experiment


def main() -> None:
    table = csv.DictReader((layout.METRICS / "pcd_sweep.csv").read_text().splitlines())
    sweep = [{column: float(value) for column, value in row.items()} for row in table]
    visuals = json.loads(layout.VISUALS.read_bytes())
    page = render(read_experiment(), sweep, layout.read_backbone(), layout.read_index(), visuals, read_environments())
    write_bytes(layout.METRICS / "report.html", page.encode())
    print(f"Open {layout.METRICS / 'report.html'} in a browser.")


if __name__ == "__main__":
    with reporting():
        main()
