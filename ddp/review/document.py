"""The model file under review. Each change is saved at once, on top of whatever other commands have saved."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ddp.base.checked import lock
from ddp.base.errors import BusyError, DDPError
from ddp.features.listing import stamp
from ddp.tagger import history
from ddp.tagger.model_file import ModelFile
from ddp.tagger.tagger import Tagger
from ddp.tagger.teaching import require_gate


@dataclass(frozen=True)
class Change:
    what: str  # of its last step
    apply: Callable[[ModelFile], ModelFile]
    all_but_last: "Callable[[], Change] | None" = None  # where it has several steps, each to be undone by itself


@dataclass(frozen=True)
class Version:
    model: ModelFile
    stamp: bytes | None  # of the file
    changes: tuple[Change, ...] = ()  # those from the page since another command last changed the file

    @property
    def name(self) -> str:
        return (self.stamp or b"").hex()


def _features_of(model: ModelFile) -> tuple[Any, ...]:
    return [(spec.fingerprint, spec.image_size) for spec in model.backbones], model.config.backbone.regions


@contextmanager
def _mendable() -> Iterator[None]:
    """A full disk or a protected file is no reason for the page to give up an answer."""
    try:
        yield
    except (DDPError, OSError) as error:
        raise BusyError(str(error)) from None


class Document:
    def __init__(self, path: Path, model: ModelFile, settings: Mapping[str, Any]) -> None:
        """The file holds `model`, and the caller its lock."""
        self.path = path
        self._settings = settings
        self._version = Version(model, stamp(path))
        self._turn = threading.RLock()

    def _read(self, changes: tuple[Change, ...] = ()) -> Version:
        seen = stamp(self.path)
        model = Tagger.load(self.path, self._settings).file
        assert model
        require_gate(model, "The review page")
        if _features_of(model) != _features_of(self._version.model):
            raise DDPError(f"{self.path.name} now holds a model on another backbone. Start `ddp review` again.")
        return Version(model, seen, changes)

    def latest(self) -> Version:
        if stamp(self.path) != self._version.stamp:
            with self._turn:  # a change from the page may be under way
                if stamp(self.path) != self._version.stamp:
                    self._version = self._read()
        return self._version

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        with ExitStack() as stack:
            stack.enter_context(self._turn)
            with _mendable():
                target = stack.enter_context(lock(self.path, wait=False))
                self.latest()
            yield target

    def change(self, change: Change) -> None:
        with self._writing() as target:
            before = self._version
            model = change.apply(before.model)
            with _mendable():
                history.replace(target, model.save)
            self._version = Version(model, stamp(self.path), (*before.changes, change)[-history.STEPS :])

    def undo(self, seen: str) -> None:
        """Only a change that the user has before their eyes, and never another command's."""
        with self._writing():
            if self._version.name != seen or not self._version.changes:
                raise DDPError("The model has been changed from elsewhere since, so nothing was undone.")
            *earlier, last = self._version.changes
            history.undo(self.path)
            self._version = self._read(tuple(earlier))
            if last.all_but_last:
                self.change(last.all_but_last())
