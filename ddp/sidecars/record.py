"""What ddp has done in a sidecar, which it notes there. docs/formats.md describes the properties."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from ddp.base.errors import make_printable
from ddp.base.files import digest_place
from ddp.sidecars.packet import Packet, Property

NAMESPACE = "urn:ddp:xmp/1.0/"
FORMAT = Property("ddp", NAMESPACE, "Format")  # in every sidecar of a photograph, while any of them has a record
OWN = Property("ddp", NAMESPACE, "Tags")  # each as MODEL/TAG
DELETED = Property("ddp", NAMESPACE, "Deleted")
WITHDRAWN = Property("ddp", NAMESPACE, "Withdrawn")
ADDED_FIELDS = Property("ddp", NAMESPACE, "AddedFields")
EMPTY_FIELDS = Property("ddp", NAMESPACE, "EmptyFields")  # which were there, with no tag
COPIES = Property("ddp", NAMESPACE, "Copies")  # of the user's tags in both kinds of field, each as FIELD/TEXT
LEVELS = Property("ddp", NAMESPACE, "Levels")  # of its own tags, which ddp has added to dc:subject as keywords
MADE = Property("ddp", NAMESPACE, "Made")  # if there was no file: what it started from, and a digest of that
CURRENT_FORMAT = "2"


@dataclass(frozen=True)
class Scope:
    """Which of ddp's tags a run decides on: those of the model's classes, and those that it no longer has."""

    model: str = ""  # IDENTITY@PLACE; without one, the run takes every model's tags out
    classes: Collection[str] = ()
    only_classes: bool = False
    former_classes: Collection[str] = ()
    file_name: str = ""  # by which records of format 1 know the model
    tags: Mapping[str, str] = field(default_factory=dict)  # of the classes that are not written by their names
    spared: Collection[str] = ()  # classes whose tags stay as they are

    def list_tags(self, classes: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.tags.get(name, name) for name in classes))

    @cached_property
    def _named(self) -> set[str]:
        return {*self.classes, *self.list_tags(self.classes)}

    def covers(self, model: str, name: str) -> bool:
        """A copy of a model has its identity, and may have gone another way since. So that alone does not decide."""
        if name in self.spared or name in self.list_tags(self.spared):
            return False
        if name in self._named or self.only_classes:
            return name in self._named
        identity, _, place = model.rpartition("@")
        own_identity, _, own_place = self.model.rpartition("@")
        was_its_class = identity == own_identity and name in self.former_classes
        return not self.model or place == own_place or was_its_class or model == self.file_name


def make_scope(model: Path, classes: Collection[str], identity: str = "") -> Scope:
    return Scope(f"{identity}@{digest_place(model)}", classes, file_name=make_printable(model.resolve().name).strip())


@dataclass(frozen=True)
class Record:
    own: Mapping[str, str] = field(default_factory=dict)  # each of ddp's tags, with the model that set it
    deleted: frozenset[str] = frozenset()  # by the user, so they are not written again
    withdrawn: frozenset[str] = frozenset()  # by ddp, so they are not the user's when digiKam writes them back

    @classmethod
    def read(cls, packet: Packet) -> Self:
        entries = (entry.partition("/") for entry in packet.texts(OWN))
        own = {name: model for model, _, name in entries}
        return cls(own, frozenset(packet.texts(DELETED)), frozenset(packet.texts(WITHDRAWN)))

    def write(self, packet: Packet) -> None:
        """Withdrawn tags alone keep no record alive."""
        packet.replace(OWN, {f"{model}/{name}" for name, model in self.own.items()})
        packet.replace(DELETED, set(self.deleted))
        packet.replace(WITHDRAWN, set(self.withdrawn if self.own or self.deleted else ()))

    def decide(self, wanted: Sequence[str], scope: Scope) -> Self:
        """The record after a run that wants these tags."""
        if not scope.model:
            return type(self)()
        own = {name: model for name, model in sorted(self.own.items()) if not scope.covers(model, name)}
        for name in wanted:
            if name not in self.deleted:
                own[name] = self.own[name] if "@" in self.own.get(name, "") else scope.model
        return type(self)(own, self.deleted, self.withdrawn.union(self.own).difference(own, self.deleted))
