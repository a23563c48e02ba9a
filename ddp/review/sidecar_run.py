"""A preview of the sidecars, or their writing, in the background."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from ddp.base.errors import DDPError, printable
from ddp.review.album import Album
from ddp.sidecars.files import KINDS, Writer
from ddp.sidecars.record import Scope

LISTED = 20  # problems


class SidecarRun:
    def __init__(self, album: Album, scope: Scope, tagged: Mapping[str, np.ndarray], rows: int, dry_run: bool) -> None:
        """`tagged` covers the album's first `rows`."""
        self.album = album
        self.tagged = tagged
        self.rows = rows
        self.problems: list[DDPError] = []
        self.writer = Writer(scope, self.problems.append, dry_run)
        self.done = 0
        self.finished = False

    def previews(self, tagged: Mapping[str, np.ndarray]) -> bool:
        same = (np.array_equal(own[: self.rows], self.tagged[name][: self.rows]) for name, own in tagged.items())
        return self.writer.dry_run and tagged.keys() == self.tagged.keys() and all(same)

    def run(self, stop: threading.Event) -> None:
        try:
            for row in range(self.rows):
                if stop.is_set():
                    break
                self._update(row)
                self.done += 1
        finally:
            self.finished = True

    def _update(self, row: int) -> None:
        tags = [name for name, tagged in self.tagged.items() if tagged[row]]
        unchanged = self.album.unchanged_files(row)
        for photo in self.album.files[row]:
            if photo in unchanged:
                self.writer.update(photo, tags)
            else:
                self.writer.skip(photo, "The photograph has changed or moved since the folder was read.")

    def state(self) -> dict[str, Any]:
        return {
            "dry_run": self.writer.dry_run,
            "finished": self.finished,
            "done": self.done,
            "total": self.rows,
            "counts": {kind: self.writer.counts[kind] for kind in (*KINDS, "unchanged")},
            "problems": [printable(str(problem)) for problem in self.problems[:LISTED]],
        }
