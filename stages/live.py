"""Each training's loss as it goes, through DVCLive. Its folder is no output, so outputs stay alike from run to run."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from ddp.experiments import layout


@cache
def _open() -> Any:
    from dvclive import Live

    folder = layout.ROOT / "dvclive" / os.environ.get("DVC_EXP_NAME", "workspace")
    print(f"To watch it train, open {folder / 'report.html'}", flush=True)
    return Live(str(folder), resume=True, report="html", save_dvc_exp=False, dvcyaml=None)


@cache
def _start_curve(name: str) -> None:
    """In place of an earlier run's."""
    Path(_open().plots_dir, "metrics", f"{name}.tsv").unlink(missing_ok=True)


def watch(training: str, step: int, loss: float) -> None:
    name = training.replace(" ", "_")
    _start_curve(name)
    live = _open()
    live.step = step
    live.log_metric(name, loss)
    live.sync()
