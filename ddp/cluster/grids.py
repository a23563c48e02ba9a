"""A grid's experiments as Ray's tasks. Each runs DVC in the checkout that all machines share."""

import logging
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr

from ddp.base.errors import DDPError
from ddp.cluster.connection import RETRIES, Surroundings, plan_workers
from ddp.experiments.grid import Cell
from ddp.experiments.running import Project

log = logging.getLogger(__name__)


def _run_cell(surroundings: Surroundings, cell: Cell, name: str) -> str:
    """It gives DVC's messages."""
    with tempfile.TemporaryFile("w+", errors="replace") as messages, redirect_stderr(messages):
        try:
            surroundings.enter()
            project = Project()
            if project.name_experiment(cell) != name:
                raise DDPError("The code or the data has changed since the first experiment. Give the command again.")
            project.results([cell])
        except DDPError as error:
            print(f"error: {error}", file=messages)
        messages.seek(0)
        return messages.read()


def run_cells(project: Project, cells: Sequence[Cell]) -> None:
    """Those that have not finished. One that fails stops no other, and its messages are shown."""
    import ray

    waiting = {project.name_experiment(cell): cell for cell in cells if project.summary(cell) is None}
    if not waiting:
        return
    count, resources = plan_workers(cells[0].config.runtime.device, len(waiting))
    log.info("Experiments to run: %d, of which %d at a time.", len(waiting), count)
    task = ray.remote(max_retries=RETRIES, **resources)(_run_cell)
    running = {task.remote(Surroundings(), cell, name): name for name, cell in waiting.items()}
    while running:
        (done,), _ = ray.wait(list(running))
        name = running.pop(done)
        try:
            messages = ray.get(done)
        except ray.exceptions.RayError as error:
            messages = str(error)
        if project.summary(waiting[name]) is None:
            print(messages, file=sys.stderr)
            log.error("error: The experiment failed: %s. Its messages are above.", waiting[name])
        else:
            log.info("Finished %s: %s", name, waiting[name])
