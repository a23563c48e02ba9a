"""ddp's own tags among the user's. A record in the sidecar tells them apart; docs/formats.md describes it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from ddp.sidecars.embedded import Embedded
from ddp.sidecars.fields import FIELDS, SUBJECT, WITH_LEVELS, Field, Tag, identity, merged
from ddp.sidecars.packet import Packet, Property

NAMESPACE = "urn:ddp:xmp/1.0/"
OWN = Property("ddp", NAMESPACE, "Tags")  # each as MODEL/TAG
ADDED_FIELDS = Property("ddp", NAMESPACE, "AddedFields")
EMPTY_FIELDS = Property("ddp", NAMESPACE, "EmptyFields")  # which were there, with no tag
COPIES = Property("ddp", NAMESPACE, "Copies")  # of the user's tags in both kinds of field, each as FIELD/TEXT
MADE = Property("ddp", NAMESPACE, "Made")  # if there was no file: what it started from, and a digest of that


@dataclass(frozen=True)
class Scope:
    """Which of ddp's tags a run decides on."""

    model: str = ""  # the name of its file; without one, every model's tags
    classes: Collection[str] = ()
    only_classes: bool = False  # or else also those of classes that the model no longer has

    def covers(self, model: str, name: str) -> bool:
        return name in self.classes or (not self.only_classes and self.model in ("", model))


def own_tags(packet: Packet) -> dict[str, str]:
    """The model that set each."""
    entries = (entry.partition("/") for entry in packet.texts(OWN))
    return {name: model for model, _, name in entries}


def decided(packet: Packet, wanted: Sequence[str], scope: Scope) -> dict[str, str]:
    """The tags that ddp is to have in the sidecar after this run, each with its model."""
    present = {identity(tag) for field in FIELDS for tag in field.tags(packet)}
    own = own_tags(packet)
    others = {name for name, model in own.items() if not scope.covers(model, name) and identity((name,)) in present}
    return {name: own.get(name, scope.model) for name in [*wanted, *sorted(others)]}


def _copies_in(packet: Packet, field: Field) -> set[Tag]:
    entries = (entry.partition("/") for entry in packet.texts(COPIES))
    return {field.parsed(text) for name, _, text in entries if name == field.name}


def users_tags(packet: Packet, embedded: Callable[[], Embedded]) -> dict[Tag, Tag]:
    """What some program would show, had ddp written nothing. For a field that is absent it goes by the photograph."""
    added = [field for field in FIELDS if field.name in packet.texts(ADDED_FIELDS) or not packet.has(field.place)]
    own = {identity((name,)) for name in own_tags(packet)}
    tags = {}
    for field in FIELDS:
        ours = own.union(map(identity, _copies_in(packet, field)))
        tags[field] = [tag for tag in field.tags(packet) if identity(tag) not in ours]
        if field in added:
            tags[field] += field.tags(Packet(embedded().xmp))
    keywords = [(keyword,) for keyword in embedded().keywords] if set(WITH_LEVELS) <= set(added) else []
    return merged((tag for field in WITH_LEVELS for tag in tags[field]), tags[SUBJECT] + keywords)


def _take_out(packet: Packet, name: str, users: Collection[Tag]) -> None:
    """A flat `cat` stays where it also stands for the user's Animals/cat."""
    is_level = any(identity((name,))[0] in identity(tag) for tag in users if len(tag) > 1)
    for field in WITH_LEVELS if is_level else FIELDS:
        field.remove(packet, (name,))


def _note_fields_without_tags(packet: Packet) -> None:
    for field in FIELDS:
        if not field.tags(packet) and field.name not in packet.texts(ADDED_FIELDS) + packet.texts(EMPTY_FIELDS):
            packet.add(EMPTY_FIELDS if packet.has(field.place) else ADDED_FIELDS, field.name)


def _mirror(packet: Packet, users: Collection[Tag], has_own: bool) -> None:
    """A program reads only the first field that has tags, so those that ddp fills must repeat the user's.

    A copy goes when its original does. One that the user has deleted is not made again.
    """
    entries: set[str] = set()
    for field in FIELDS:
        if field.name in packet.texts(ADDED_FIELDS) + packet.texts(EMPTY_FIELDS):
            copies = {field.key(tag): tag for tag in _copies_in(packet, field)}
            is_read = has_own or any(field.key(tag) not in copies for tag in field.tags(packet))
            wanted = users if is_read else []
            for key in copies.keys() - set(map(field.key, wanted)):
                field.remove(packet, copies.pop(key))
            fresh = field.lacking(packet, [tag for tag in wanted if field.key(tag) not in copies])
            field.add(packet, fresh)
            entries.update(f"{field.name}/{field.spelled(tag)}" for tag in [*copies.values(), *fresh])
    packet.replace(COPIES, entries)


def _drop_record(packet: Packet) -> None:
    for field in FIELDS:
        if field.name in packet.texts(ADDED_FIELDS) and not field.tags(packet):
            packet.drop(field.place)
    for record in (ADDED_FIELDS, EMPTY_FIELDS, COPIES, MADE):
        packet.drop(record)


def retag(packet: Packet, wanted: Mapping[str, str], embedded: Callable[[], Embedded]) -> None:
    """`wanted` is as `decided` gives it. A tag that the user has set stays the user's."""
    before = own_tags(packet)
    if not (before or wanted):
        return
    users = users_tags(packet, embedded)
    own = {name: model for name, model in wanted.items() if identity((name,)) not in users}
    if own:
        _note_fields_without_tags(packet)
    for name in before.keys() - own.keys():
        _take_out(packet, name, users.values())
    _mirror(packet, users.values(), bool(own))
    for field in FIELDS:
        field.add(packet, [(name,) for name in own])
    packet.replace(OWN, {f"{model}/{name}" for name, model in own.items()})
    if not own:
        _drop_record(packet)
