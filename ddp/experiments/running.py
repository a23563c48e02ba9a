"""Cells as DVC experiments, each in a temporary copy of the project and under a name that says what it computes."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ddp.backbone.local import find_weights
from ddp.base.errors import DDPError
from ddp.base.files import digest_inputs
from ddp.base.yaml_text import read_yaml
from ddp.experiments.grid import Cell
from ddp.experiments.settings import Survey
from ddp.experiments.watching import digest_stamps, list_further_places, list_watched, make_absolute
from ddp.readers.named import is_named

log = logging.getLogger(__name__)

PARAMS = Path("params.yaml")
CODE = ("ddp", "stages", ":(glob)data/*.yaml", "dvc.yaml")
Summary = dict[str, Any]


def _run_git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], capture_output=True)
    if done.returncode:
        raise DDPError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _list_files(*kinds: str) -> list[str]:
    names = _run_git("ls-files", "-z", "--exclude-standard", *kinds, "--", *CODE).split(b"\0")
    return sorted(name for name in map(os.fsdecode, names) if Path(name).is_file())


def _digest_code() -> str:
    names = _list_files("--cached", "--others")
    return digest_inputs(names, *map(Path, names))


def _digest_data(data: Survey) -> str:
    """Of the files' sizes and times, or of the file that says how to download or generate them."""
    if is_named(data.place):
        return digest_inputs(data.place)
    return digest_stamps([data.place, *map(make_absolute, map(Path, list_further_places(data.place, data.images)))])


def _run_dvc(*arguments: str, **variables: str) -> bool:
    """Whether it succeeded. After an interrupt DVC is left to tidy up."""
    child = subprocess.Popen(
        [sys.executable, "-m", "dvc", "--wait-for-lock", *arguments],
        stdout=sys.stderr,
        stderr=sys.stderr,
        env=os.environ | variables,
    )
    try:
        return child.wait() == 0
    finally:
        child.wait()


def _spell(value: Any) -> str:
    """In the grammar of `dvc exp run -S`."""
    from hydra.core.override_parser.types import Quote, QuotedString

    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spell(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_spell, value)) + "]"
    return QuotedString(value, Quote.single).with_quotes() if isinstance(value, str) else json.dumps(value)


class Project:
    """The checkout in the working folder."""

    def __init__(self) -> None:
        if not (PARAMS.is_file() and Path("dvc.yaml").is_file()):
            raise DDPError(
                "There is no params.yaml with a dvc.yaml here. `ddp compare` runs in a checkout of the project."
            )
        if not find_spec("dvc"):
            raise DDPError("`ddp compare` needs the extra `pipeline`, which is: pip install dvc")
        self.params = read_yaml(PARAMS)
        self._code = _digest_code()
        self._digest_data = cache(_digest_data)

    def name_experiment(self, cell: Cell) -> str:
        """Equal settings, code and data get one name, whichever grid or commit asks for them."""
        settings = cell.config.model_dump_json(exclude={"runtime", "teaching"}) + cell.config.runtime.precision
        weights = digest_stamps(find_weights(cell.config.backbone.name))
        digest = digest_inputs(settings, self._code, self._digest_data(cell.data), weights)
        return f"{cell.config.scenario.name}-{digest[:10]}".lower()

    def summary(self, cell: Cell) -> Summary | None:
        """None unless it has finished."""
        pattern = f"refs/exps/*/*/{self.name_experiment(cell)}"
        commit = _run_git("for-each-ref", "--count=1", "--format=%(objectname)", pattern).decode().strip()
        return json.loads(_run_git("show", f"{commit}:./metrics/summary.json")) if commit else None

    def _options(self, cell: Cell) -> Iterator[str]:
        """DVC copies the workspace as it is now, which may not be as it was at the start."""
        if _digest_code() != self._code:
            raise DDPError("The code or dvc.yaml has changed since the first experiment. Give the command again.")
        params = read_yaml(PARAMS)
        places = [place for stage in ("download", "backbone") for place in list_watched(Path("dvc.yaml"), stage)]
        watched = [place for place in places if not Path(place).is_absolute()]
        untracked = [place for place in watched if not _run_git("ls-files", "--", place)]
        yield f"--name={self.name_experiment(cell)}"
        yield from (f"--copy-paths={name}" for name in [*_list_files("--others"), *untracked])
        for section, values in cell.config.model_dump(mode="json", exclude={"teaching"}).items():
            standing = params.get(section) or {}
            for key, value in values.items():
                if standing.get(key, ...) != value:
                    if isinstance(standing.get(key), dict):  # which would be merged with the new one
                        yield f"--set-param=~{section}.{key}"
                    yield f"--set-param=++{section}.{key}={_spell(value)}"

    def results(self, cells: Sequence[Cell], run: bool = True) -> list[Summary | None]:
        """Runs what has not finished, as far as `evaluate`. A cell that fails has None, and stops no other."""
        summaries = []
        for number, cell in enumerate(cells, 1):
            summary = self.summary(cell)
            if summary is None and run:
                log.info("Experiment %d of %d, %s: %s", number, len(cells), self.name_experiment(cell), cell)
                data = self._digest_data(cell.data)
                _run_dvc("exp", "run", "--temp", *self._options(cell), "evaluate", DDP_DATA_DIGEST=data)
                if (summary := self.summary(cell)) is None:
                    log.error("error: The experiment failed: %s. DVC's message is above.", cell)
            summaries.append(summary)
        return summaries
