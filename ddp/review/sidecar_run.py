"""A preview of the sidecars, or their writing, in the background."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ddp.base.errors import BusyError, DDPError, make_printable
from ddp.library.library import Library
from ddp.model.model import Model
from ddp.model.policy import Scores
from ddp.sidecars.fields import spell_tag
from ddp.sidecars.files import KINDS, Writer

LISTED = 20  # problems

Choice = Literal["write", "leave", "remove"]  # for a class's tags


class SidecarRun:
    def __init__(
        self, library: Library, model: Model, path: Path, scores: Scores, choices: Mapping[str, Choice], dry_run: bool
    ) -> None:
        """`choices` go by the classes' identities. A class without one is written."""
        chosen = {name: choices.get(identity, "write") for identity, name in model.identities.items()}
        scope = replace(model.make_scope(path), spared=[name for name in chosen if chosen[name] == "leave"])
        scored = int((~np.isnan(scores.logits)).all(1).cumprod().sum())
        self.library = library
        self.tags = [own for _, own in scores.tags([name for name in chosen if chosen[name] == "write"])][:scored]
        self.problems: list[DDPError] = []
        self.writer = Writer(scope, self.problems.append, dry_run)
        self.added: Counter[str] = Counter()  # the photographs that gain each tag
        self.removed: Counter[str] = Counter()
        self.done = 0
        self.finished = False
        self._is_replaced = False

    def follow(self, last: "SidecarRun") -> None:
        """A preview replaces another. A writing keeps to the photographs and the tags of its preview."""
        if not (last.finished or last.writer.dry_run):
            raise BusyError("The tags are still being written.")
        last._is_replaced = True
        if not self.writer.dry_run:
            count = len(last.tags)
            is_same = last.tags == self.tags[:count] and last.library.names[:count] == self.library.names[:count]
            if not (last.writer.dry_run and last.writer.scope == self.writer.scope and is_same):
                raise DDPError("The tags have changed since the preview. Look at it again.")
            self.tags = last.tags

    def _update(self, row: int) -> None:
        unchanged = self.library.find_unchanged_files(row)
        changes = []
        for photo in map(Path, self.library.names[row]):
            if photo in unchanged:
                changes += self.writer.update(photo, self.tags[row])
            else:
                self.writer.skip(photo, "The photograph has changed or moved just now.")
        self.added.update({spell_tag(tag) for change in changes for tag in change.added})
        self.removed.update({spell_tag(tag) for change in changes for tag in change.removed})

    def run(self, stop: threading.Event) -> None:
        try:
            while self.done < len(self.tags) and not (stop.is_set() or self._is_replaced):
                self._update(self.done)
                self.done += 1
        finally:
            self.finished = True

    def describe(self) -> dict[str, Any]:
        finished = self.finished  # first, so that the figures are final if it says so
        return {
            "dry_run": self.writer.dry_run,
            "finished": finished,
            "done": self.done,
            "total": len(self.tags),
            "counts": {kind: self.writer.counts[kind] for kind in (*KINDS, "unchanged")},
            "tags": [[tag, self.added[tag], self.removed[tag]] for tag in self.added + self.removed]
            if finished
            else [],
            "problems": [make_printable(str(problem)) for problem in self.problems[:LISTED]],
        }
