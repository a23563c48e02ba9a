"""Build the report from cached outputs."""

import json

from ddp.base.files import write_bytes
from ddp.experiments import layout
from ddp.experiments.outputs import Outputs
from ddp.figures.report import render


def main() -> None:
    visuals = json.loads(layout.VISUALS.read_bytes())
    outputs = Outputs()
    experiment, swept = outputs.open_chosen()
    page = render(experiment, swept, layout.read_backbone(), outputs.index, visuals, outputs.list_environments())
    write_bytes(layout.METRICS / "report.html", page.encode())
    print(f"Open {layout.METRICS / 'report.html'} in a browser.")
