"""Writing the sidecars of any number of photographs."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.base.files import resolve_target, write_bytes
from ddp.sidecars.finding import Folder
from ddp.sidecars.planning import Change, plan_changes
from ddp.sidecars.record import Scope
from ddp.sidecars.withdrawn import WithdrawnTags

KINDS = ("new", "changed", "deleted", "skipped")
LISTED_FOLDERS = 64  # that a run keeps in memory


class Writer:
    """One run. A photograph whose sidecar cannot be read or written costs only itself."""

    def __init__(self, scope: Scope, on_error: Callable[[DDPError], None], dry_run: bool = False) -> None:
        self.scope = scope
        self.on_error = on_error
        self.dry_run = dry_run
        self.counts: Counter[str] = Counter()  # of each kind of change, and "unchanged" and "skipped"
        self.deleted = 0  # wanted tags that the user has deleted
        self._list_folder = lru_cache(LISTED_FOLDERS)(Folder)
        self._withdrawn = WithdrawnTags()

    def update(self, photo: Path, classes: Sequence[str]) -> list[Change]:
        wanted = self.scope.list_tags(classes)
        withdrawn = self._withdrawn.read(photo)
        try:
            plan = plan_changes(photo, self._list_folder(photo.parent), wanted, self.scope, withdrawn)
            self._make(photo, plan.changes)
        except (DDPError, OSError) as error:
            self.skip(photo, str(error))
            return []
        if plan.unrecorded != withdrawn and not self.dry_run:
            self._withdrawn.write(photo, plan.unrecorded)
        self.counts.update(change.kind for change in plan.changes)
        self.counts["unchanged"] += not plan.changes
        self.deleted += len(plan.deleted)
        return plan.changes

    def skip(self, photo: Path, reason: str) -> None:
        self.counts["skipped"] += 1
        self.on_error(DDPError(f"The sidecar of {photo} is left as it is. {reason}"))

    def _make(self, photo: Path, changes: list[Change]) -> None:
        targets = [resolve_target(change.sidecar) for change in changes]
        if protected := [target.parent for target in targets if not os.access(target.parent, os.W_OK)]:
            raise DDPError(f"The folder {protected[0]} is write-protected.")
        for change, target in [] if self.dry_run else zip(changes, targets, strict=True):
            if change.kind == "deleted":
                change.sidecar.unlink()
            else:
                write_bytes(target, change.content, like=photo if change.like_photo else None)

    def summary(self) -> str:
        return ", ".join(f"{self.counts[kind]:,} {kind}" for kind in KINDS)
