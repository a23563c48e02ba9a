"""A preview of the sidecars, or their writing, in the background."""

import threading
from typing import Any

from ddp.base.errors import DDPError, make_printable
from ddp.library.library import Library
from ddp.sidecars.files import KINDS, Writer
from ddp.sidecars.record import Scope

LISTED = 20  # problems


class SidecarRun:
    def __init__(self, library: Library, scope: Scope, tags: list[list[str]], dry_run: bool) -> None:
        """`tags` has those of the library's first rows."""
        self.library = library
        self.tags = tags
        self.problems: list[DDPError] = []
        self.writer = Writer(scope, self.problems.append, dry_run)
        self.done = 0
        self.finished = False

    def run(self, stop: threading.Event) -> None:
        try:
            while self.done < len(self.tags) and not stop.is_set():
                unchanged = self.library.find_unchanged_files(self.done)
                for photo in self.library.files[self.done]:
                    if photo in unchanged:
                        self.writer.update(photo, self.tags[self.done])
                    else:
                        self.writer.skip(photo, "The photograph has changed or moved since the folder was read.")
                self.done += 1
        finally:
            self.finished = True

    def describe(self) -> dict[str, Any]:
        return {
            "dry_run": self.writer.dry_run,
            "finished": self.finished,
            "done": self.done,
            "total": len(self.tags),
            "counts": {kind: self.writer.counts[kind] for kind in (*KINDS, "unchanged")},
            "problems": [make_printable(str(problem)) for problem in self.problems[:LISTED]],
        }
