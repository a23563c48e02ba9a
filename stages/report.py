"""Build the report from cached outputs."""

import json

from ddp.base.files import write_bytes
from ddp.figures.report import render
from stages import layout
from stages.results import read_environments, read_experiment


def main() -> None:
    visuals = json.loads(layout.VISUALS.read_bytes())
    page = render(read_experiment(), layout.read_backbone(), layout.read_index(), visuals, read_environments())
    write_bytes(layout.METRICS / "report.html", page.encode())
    print(f"Open {layout.METRICS / 'report.html'} in a browser.")
