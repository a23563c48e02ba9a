"""A finished run's results as DataFrames, which `ddp.load_run` gives."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from ddp.base.errors import DDPError, join_some
from ddp.decide.experiment import PAPERS_RULE
from ddp.experiments.outputs import Outputs
from ddp.experiments.progress import find_finished_stages, require_checkout


def _open_revision(folder: Path, experiment: str) -> Callable[[Path], bytes]:
    """Its files come from Git and from DVC's cache or remote, and the workspace stays as it is."""
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    try:
        files = DVCFileSystem(str(folder.absolute()), rev=experiment)
        files.ls("/")
    except DvcException:
        raise DDPError(
            f"{folder} has no experiment or commit {experiment!r}. `dvc exp list --all` names them."
        ) from None

    def read(path: Path) -> bytes:
        try:
            return files.read_bytes(path.as_posix())
        except (OSError, DvcException):
            raise DDPError(f"{experiment} lacks {path}, or DVC's cache does. Fetch it with `dvc exp pull`.") from None

    return read


class Run:
    """`split` names the split that its figures are of, and `methods` what has decided."""

    def __init__(self, folder: Path, experiment: str | None) -> None:
        require_checkout(folder)
        if experiment is None and "evaluate" not in find_finished_stages(folder):
            raise DDPError(f"The pipeline in {folder} has not finished with its present settings. Run `dvc repro`.")
        outputs = Outputs(folder, None if experiment is None else _open_revision(folder, experiment))
        self._experiment, _ = outputs.open_chosen()
        self._images = np.array([str(outputs.index.images.paths[row]) for row in outputs.index.eval_rows], object)
        self.split = self._experiment.split
        self.tasks = len(self._experiment.steps)
        self.methods = [name for name in self._experiment.names if self._experiment.decide(name, 0)]

    def predictions(self, task: int | str | None = None, method: str = PAPERS_RULE) -> pd.DataFrame:
        """A row for each seen class and each image that counts after a task, such as 2 or "t2". By default the last.

        `score` is what the method ranks by, and `present` its decision. `label` is 1, 0, or −1 for unknown.
        """
        number = str(self.tasks if task is None else task).removeprefix("t")
        if not (number.isdecimal() and 1 <= int(number) <= self.tasks):
            raise DDPError(f"There is no task {task!r}. This run has the tasks 1 to {self.tasks}.")
        decision = self._experiment.decide(method, int(number) - 1) if method in self.methods else None
        if decision is None:
            raise DDPError(f"This run has no method {method!r}. It has: {join_some(self.methods)}.")
        step = self._experiment.steps[int(number) - 1]
        columns = {
            "image": pd.Series(np.repeat(self._images[step.rows], len(step.classes)), dtype=object),  # any name
            "class": np.tile(np.array(step.classes, object), len(step.labels)),
            "score": decision.scores.ravel(),
            "present": decision.present.ravel(),
            "label": step.labels.ravel(),
        }
        return self._tabulate(columns)

    def per_class(self) -> pd.DataFrame:
        """Each method's AP of each seen class after each task, in per cent. NaN for a class with no positive."""
        rows = [
            {"method": method, "task": task, "class": name, "AP": ap}
            for method, result in self._experiment.results.items()
            for task, outcome in enumerate(result.outcomes, 1)
            for name, ap in zip(self._experiment.steps[-1].classes, outcome.ap.tolist(), strict=False)
        ]
        return self._tabulate(rows)

    def _tabulate(self, content: object) -> pd.DataFrame:
        table = pd.DataFrame(content)
        table.attrs["split"] = self.split
        return table
