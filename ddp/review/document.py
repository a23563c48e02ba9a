"""The model file under review. Each change is saved at once, on top of whatever other commands have saved."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ddp.base.checked import lock
from ddp.base.errors import DDPError
from ddp.features.listing import stamp
from ddp.tagger import history
from ddp.tagger.model_file import ModelFile
from ddp.tagger.tagger import Tagger
from ddp.tagger.teaching import require_gate


@dataclass(frozen=True)
class Version:
    model: ModelFile
    stamp: bytes | None  # of the file
    changes: tuple[str, ...] = ()  # those from the page since another command last changed the file

    @property
    def name(self) -> str:
        return (self.stamp or b"").hex()


def _features_of(model: ModelFile) -> tuple[Any, ...]:
    return [(spec.fingerprint, spec.image_size) for spec in model.backbones], model.config.backbone.regions


class Document:
    def __init__(self, path: Path, model: ModelFile, settings: Mapping[str, Any]) -> None:
        """The file holds `model`, and the caller its lock."""
        self.path = path
        self._settings = settings
        self._version = Version(model, stamp(path))
        self._turn = threading.RLock()

    def _read(self, changes: tuple[str, ...] = ()) -> Version:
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

    def change(self, what: str, change: Callable[[ModelFile], ModelFile]) -> None:
        with self._turn, lock(self.path, wait=False) as target:
            before = self.latest()
            model = change(before.model)
            history.replace(target, model.save)
            self._version = Version(model, stamp(self.path), (*before.changes, what)[-history.STEPS :])

    def undo(self, seen: str) -> None:
        """Only a change that the user has before their eyes, and never another command's."""
        with self._turn, lock(self.path, wait=False):
            version = self.latest()
            if version.name != seen or not version.changes:
                raise DDPError("The model has been changed from elsewhere since, so nothing was undone.")
            history.undo(self.path)
            self._version = self._read(version.changes[:-1])
