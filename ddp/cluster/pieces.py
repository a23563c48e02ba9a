"""Pieces of a list of photographs, through Ray Data. Each worker loads its model once."""

import logging
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ddp.base.errors import DDPError
from ddp.cluster.connection import RETRIES, Surroundings, plan_workers
from ddp.features.store import locate_notes
from ddp.library.files import Files

log = logging.getLogger(__name__)

Result = TypeVar("Result")
MOST_PIECES = 20_000  # beyond which they get longer


def choose_length(files: int, batch_size: int) -> int:
    """Of a piece: some whole batches, and few, so that all workers end at about the same time."""
    return batch_size * (2 + files // (batch_size * MOST_PIECES))


class _Worker:
    """Rows are pickled, since a file's name need not be text that Arrow takes."""

    def __init__(
        self, surroundings: Surroundings, attempts: Path, prepare: Callable[[], Callable[[Files], Any]]
    ) -> None:
        self._surroundings = surroundings
        self._attempts = attempts
        self._prepare = cache(prepare)

    def _work(self, number: int, piece: Files) -> object:
        """Ray would try for ever a piece that kills its worker, so the attempts are counted in a shared folder."""
        self._surroundings.enter()
        if not self._attempts.is_dir():
            raise DDPError(f"A worker does not see {self._attempts.parent}. All machines must share DDP_CACHE.")
        count = self._attempts / str(number)
        count.write_text(count.read_text() + "|" if count.exists() else "")
        if count.stat().st_size > RETRIES:
            raise DDPError(f"Worker after worker died on the {len(piece.names)} files from {piece.names[0]} on.")
        result = self._prepare()(piece)
        count.unlink()
        return result

    def __call__(self, row: dict[str, Any]) -> dict[str, bytes]:
        try:
            result = self._work(row["number"], pickle.loads(row["piece"]))
        except DDPError as error:
            result = error
        return {"result": pickle.dumps(result)}


def map_pieces(
    prepare: Callable[[], Callable[[Files], Result]], pieces: Sequence[Files], device: str
) -> Iterator[Result]:
    """In order. `prepare` runs once in each worker, and gives what is done with a piece."""
    if not pieces:
        return
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    count, resources = plan_workers(device, len(pieces))
    log.info("Ray's workers: %d.", count)
    items = [{"number": number, "piece": pickle.dumps(piece)} for number, piece in enumerate(pieces)]
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=count, initial_size=count, max_tasks_in_flight_per_actor=2)
    locate_notes().mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="attempts-", dir=locate_notes(), ignore_cleanup_errors=True) as attempts:
        arguments = Surroundings(), Path(attempts), prepare
        rows = ray.data.from_items(items, override_num_blocks=len(items))
        results = rows.map(_Worker, fn_constructor_args=arguments, compute=pool, **resources)
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for result in map(pickle.loads, batch["result"].to_pylist()):
                if isinstance(result, DDPError):
                    raise result
                yield result
