"""The model file under review. Each change is saved at once, on top of whatever other commands have saved."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ddp.base.errors import BusyError, DDPError
from ddp.features.listing import read_stamp
from ddp.model import history
from ddp.tagger.tagger import Tagger


@dataclass(frozen=True)
class Change:
    what: str  # of its last step
    apply: Callable[[Tagger], object]  # which changes the tagger
    tab: str = ""  # of the browser, in which it was asked for
    photo: bytes = b""  # that its last step answers
    split: "Callable[[], tuple[Change, Change]] | None" = None  # into its earlier steps and its last, if it has several


@dataclass(frozen=True)
class Version:
    tagger: Tagger
    stamp: bytes | None  # of the file
    changes: tuple[Change, ...] = ()  # those from the page since another command last changed the file
    undone: tuple[Change, ...] = ()  # since the last of those; they can be redone
    is_written: bool = False  # whether the writing of tags came last, which cannot be undone

    @property
    def name(self) -> str:
        return (self.stamp or b"").hex()


@contextmanager
def _asking_to_retry() -> Iterator[None]:
    """A full disk or a protected file is no reason for the page to give up an answer."""
    try:
        yield
    except (DDPError, OSError) as error:
        raise BusyError(str(error)) from None


class ModelStore:
    def __init__(self, path: Path, tagger: Tagger, settings: Mapping[str, Any]) -> None:
        """The caller holds the file's lock. A new model is saved, so that other commands add to the same one."""
        tagger.start().state.require_gate("The review page")
        if not path.exists():
            tagger.save(path)
        self.path = path
        self._settings = settings
        self._version = Version(tagger, read_stamp(path))
        self._turn = threading.RLock()

    def _read(self, changes: tuple[Change, ...] = ()) -> Version:
        seen = read_stamp(self.path)
        tagger = self._version.tagger.reload(self.path, self._settings)
        tagger.state.require_gate("The review page")
        return Version(tagger, seen, changes)

    def read_latest(self) -> Version:
        if read_stamp(self.path) != self._version.stamp:
            with self._turn, _asking_to_retry():  # a change from the page may be under way
                if read_stamp(self.path) != self._version.stamp:
                    self._version = self._read()
        return self._version

    @contextmanager
    def _writing(self) -> Iterator[Version]:
        with self._turn, ExitStack() as stack:
            with _asking_to_retry():
                stack.enter_context(history.lock(self.path, wait=False))
            yield self.read_latest()

    def change(self, change: Change) -> None:
        with self._writing() as before:
            tagger = copy.copy(before.tagger)
            change.apply(tagger)
            with _asking_to_retry():
                tagger.save(self.path)
            self._version = Version(tagger, read_stamp(self.path), (*before.changes, change)[-history.STEPS :])

    def undo(self, seen: str) -> None:
        """Only a change that the user has before their eyes, and never another command's."""
        with self._writing() as before:
            if before.name != seen or not before.changes:
                raise DDPError("The model has been changed from elsewhere since, so nothing was undone.")
            *earlier, last = before.changes
            history.undo(self.path)
            self._version = self._read(tuple(earlier))
            if last.split:
                rest, last = last.split()
                self.change(rest)
            self._version = replace(self._version, undone=(*before.undone, last))

    def redo(self, seen: str) -> None:
        with self._writing() as before:
            if before.name != seen or not before.undone:
                raise DDPError("The model has been changed from elsewhere since, so nothing was redone.")
            self.change(before.undone[-1])
            self._version = replace(self._version, undone=before.undone[:-1])

    def note_writing(self) -> None:
        """An undoing that went past it would change the model, and leave the tags."""
        with self._turn:
            self._version = replace(self.read_latest(), changes=(), undone=(), is_written=True)
