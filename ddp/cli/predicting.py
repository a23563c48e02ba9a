"""A run of `predict`: from a job's scores to rows and sidecars, in this process or on a cluster."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

from tqdm import tqdm

from ddp.base.errors import DDPError
from ddp.cli.output import print_changes, print_scores
from ddp.cli.selection import Selection
from ddp.cli.table import PART_FILES, TableParts
from ddp.cluster.pieces import choose_length, map_pieces
from ddp.library.files import Files
from ddp.model.policy import Scores
from ddp.sidecars.files import Writer
from ddp.tagger.job import Job, Tagged, prepare_worker

log = logging.getLogger(__name__)


class Prediction:
    def __init__(
        self, job: Job, selection: Selection, writer: Writer | None, on_error: Callable[[DDPError], None], on_ray: bool
    ) -> None:
        self.job = job
        self.selection = selection
        self.writer = writer
        self.on_error = on_error
        self.on_ray = on_ray

    def _choose_length(self, files: int) -> int:
        return choose_length(files, self.job.runtime.batch_size) if self.on_ray else PART_FILES

    def _tag_pieces(self, pieces: Sequence[Files]) -> Iterator[Tagged]:
        prepare = partial(prepare_worker, self.job.request, self.job.checksum)
        device = self.job.request.settings.get("runtime.device", "auto")
        for tagged in map_pieces(prepare, pieces, device) if self.on_ray else map(self.job.tag_piece, pieces):
            for problem in tagged.problems:
                self.on_error(problem)
            yield tagged

    def _decide(self, batches: Iterable[Scores]) -> Iterator[Scores]:
        for batch in map(self.selection.decide, batches):
            if self.writer and not self.writer.dry_run:
                for image, tags in batch.tags(self.selection.classes):
                    self.writer.update(image, tags)
            yield batch

    def print(self, files: Files, kind: str) -> None:
        """The rows or, for a dry run, what would change in the sidecars."""
        selection, writer = self.selection, self.writer
        if self.on_ray:
            pieces = self._tag_pieces(files.split(self._choose_length(len(files.names))))
            batches: Iterable[Scores] = chain.from_iterable(tagged.batches for tagged in pieces)
        else:
            batches = self.job.tag(files, self.on_error)
        is_dry = writer and writer.dry_run
        rows_show_progress = sys.stdout.isatty() and not (selection.ranked or is_dry)
        decided = self._decide(tqdm(batches, "tagging", leave=False, unit="batch", disable=rows_show_progress or None))
        if writer and is_dry:
            tagged = (pair for batch in decided for pair in batch.tags(selection.classes))
            print_changes((writer.update(image, tags) for image, tags in tagged), kind)
        else:
            print_scores(selection.rows(decided), selection.classes, kind)

    def write_parts(self, table: TableParts) -> None:
        if done := len(table.parts) - len(table.waiting):
            log.info("%s of %s parts are there already.", f"{done:,}", f"{len(table.parts):,}")
        for problem in table.list_earlier_problems():
            self.on_error(problem)
        length = self._choose_length(len(table.waiting) * PART_FILES)
        pieces = {part: files.split(length) for part, files in table.waiting.items()}
        results = self._tag_pieces(list(chain(*pieces.values())))
        for part, own in tqdm(pieces.items(), "tagging", leave=False, unit="part", disable=None):
            tagged = list(islice(results, len(own)))
            rows = self.selection.rows(self._decide(chain(*(piece.batches for piece in tagged))))
            table.write(part, list(chain(*rows)), [problem for piece in tagged for problem in piece.problems])
        next(results, None)  # which lets the workers go
