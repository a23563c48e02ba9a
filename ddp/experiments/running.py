"""Cells as DVC experiments, each in a temporary copy of the project and under a name that says what it computes."""

import hashlib
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ddp.backbone.local import find_weights
from ddp.base.errors import DDPError
from ddp.base.yaml_text import read_yaml
from ddp.experiments.grid import Cell
from ddp.experiments.watching import digest_stamps, further_places, watched_places
from ddp.readers.named import is_named

log = logging.getLogger(__name__)

PARAMS = Path("params.yaml")
CODE = ("ddp", "stages", ":(glob)data/*.yaml", "dvc.yaml")
Summary = dict[str, Any]


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], capture_output=True)
    if done.returncode:
        raise DDPError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _files(*kinds: str) -> list[str]:
    names = _git("ls-files", "-z", "--exclude-standard", *kinds, "--", *CODE).split(b"\0")
    return sorted(name for name in map(os.fsdecode, names) if Path(name).is_file())


def _code_digest() -> str:
    digest = hashlib.sha256()
    for name in _files("--cached", "--others"):
        digest.update(os.fsencode(name) + Path(name).read_bytes())
    return digest.hexdigest()


def _data_digest(place: Path, images: list[Path]) -> str:
    """Of the files' sizes and times, or of the file that says how to download or generate them."""
    if is_named(place):
        return hashlib.sha256(place.read_bytes()).hexdigest()
    return digest_stamps([place, *(Path(other).absolute() for other in further_places(place, images))])


def _dvc(*arguments: str, **variables: str) -> bool:
    """Whether it succeeded. After an interrupt DVC is left to tidy up."""
    child = subprocess.Popen([sys.executable, "-m", "dvc", *arguments], stdout=sys.stderr, env=os.environ | variables)
    try:
        return child.wait() == 0
    finally:
        child.wait()


def _spelled(value: Any) -> str:
    """In the grammar of `dvc exp run -S`."""
    from hydra.core.override_parser.types import Quote, QuotedString

    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelled(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_spelled, value)) + "]"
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
        self._code = _code_digest()
        self._data_digests: dict[tuple[str, int], str] = {}

    def _data(self, cell: Cell) -> str:
        key = cell.config.data.path, len(cell.data.images)
        if key not in self._data_digests:
            self._data_digests[key] = _data_digest(Path(cell.config.data.path), cell.data.images)
        return self._data_digests[key]

    def name_of(self, cell: Cell) -> str:
        """Equal settings, code and data get one name, whichever grid or commit asks for them."""
        settings = cell.config.model_dump_json(exclude={"runtime", "teaching"}) + cell.config.runtime.precision
        weights = digest_stamps(find_weights(cell.config.backbone.name))
        digest = hashlib.sha256((settings + self._code + self._data(cell) + weights).encode()).hexdigest()
        return f"{cell.config.scenario.name}-{digest[:10]}".lower()

    def summary(self, cell: Cell) -> Summary | None:
        """None unless it has finished."""
        pattern = f"refs/exps/*/*/{self.name_of(cell)}"
        commit = _git("for-each-ref", "--count=1", "--format=%(objectname)", pattern).decode().strip()
        return json.loads(_git("show", f"{commit}:./metrics/summary.json")) if commit else None

    def _options(self, cell: Cell) -> Iterator[str]:
        """DVC copies the workspace as it is now, which may not be as it was at the start."""
        if _code_digest() != self._code:
            raise DDPError("The code or dvc.yaml has changed since the first experiment. Give the command again.")
        params = read_yaml(PARAMS)
        places = [place for stage in ("download", "backbone") for place in watched_places(Path("dvc.yaml"), stage)]
        watched = [place for place in places if not Path(place).is_absolute()]
        untracked = [place for place in watched if not _git("ls-files", "--", place)]
        yield f"--name={self.name_of(cell)}"
        yield from (f"--copy-paths={name}" for name in [*_files("--others"), *untracked])
        for section, values in cell.config.model_dump(mode="json", exclude={"teaching"}).items():
            standing = params.get(section) or {}
            for key, value in values.items():
                if standing.get(key, ...) != value:
                    if isinstance(standing.get(key), dict):  # which would be merged with the new one
                        yield f"--set-param=~{section}.{key}"
                    yield f"--set-param=++{section}.{key}={_spelled(value)}"

    def queue(self, cell: Cell) -> bool:
        return _dvc("exp", "run", "--queue", *self._options(cell))

    def results(self, cells: Sequence[Cell], run: bool = True) -> list[Summary | None]:
        """Runs what has not finished, as far as `evaluate`. A cell that fails has None, and stops no other."""
        summaries = []
        for number, cell in enumerate(cells, 1):
            summary = self.summary(cell)
            if summary is None and run:
                log.info("Experiment %d of %d, %s: %s", number, len(cells), self.name_of(cell), cell)
                _dvc("exp", "run", "--temp", *self._options(cell), "evaluate", DDP_DATA_DIGEST=self._data(cell))
                if (summary := self.summary(cell)) is None:
                    log.error("error: The experiment failed: %s. DVC's message is above.", cell)
            summaries.append(summary)
        return summaries
