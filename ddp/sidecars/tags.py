"""ddp's own tags among the user's. A record in the sidecar tells them apart; docs/formats.md describes it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ddp.sidecars.embedded import Embedded
from ddp.sidecars.fields import FIELDS, HIERARCHY, SUBJECT, WITH_LEVELS, Field, Tag, identity, merged
from ddp.sidecars.packet import Packet, Property

NAMESPACE = "urn:ddp:xmp/1.0/"
OWN = Property("ddp", NAMESPACE, "Tags")  # each as MODEL/TAG
OPENED = Property("ddp", NAMESPACE, "Fields")  # those that had no tags before ddp's
COPIED = Property("ddp", NAMESPACE, "Copied")  # the user's tags that have been copied into those
MADE = Property("ddp", NAMESPACE, "Made")  # holds "sidecar" if there was no file before ddp's tags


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


def _visible(packet: Packet, fields: Collection[Field], embedded: Callable[[], Embedded]) -> dict[Tag, Tag]:
    """What some program shows, if the sidecar has only these fields. For the others it goes by the photograph."""
    tags = {field: field.tags(packet if field in fields else Packet(embedded().xmp)) for field in FIELDS}
    keywords = [] if set(fields) & set(WITH_LEVELS) else [(keyword,) for keyword in embedded().keywords]
    return merged((tag for field in WITH_LEVELS for tag in tags[field]), tags[SUBJECT] + keywords)


def _take_out(packet: Packet, name: str) -> None:
    for field in WITH_LEVELS:
        field.remove(packet, (name,))
    levels = {level for field in WITH_LEVELS for tag in field.tags(packet) for level in identity(tag)}
    if identity((name,))[0] not in levels:  # else it stands for the user's Animals/cat as well
        SUBJECT.remove(packet, (name,))


def _copy_into_opened(packet: Packet, users: Collection[Tag]) -> None:
    """A program reads only the first field that it finds. Each tag is copied once, so that it can be deleted."""
    opened = set(packet.texts(OPENED))
    copied = set(packet.texts(COPIED))
    fresh = [tag for tag in users if HIERARCHY.spelled(tag) not in copied]
    for field in FIELDS:
        if not field.tags(packet):
            field.add(packet, users)
            opened.add(field.property.name)
        elif field.property.name in opened:
            field.add(packet, fresh)
    packet.replace(OPENED, opened)
    packet.replace(COPIED, set(map(HIERARCHY.spelled, users)) if opened else set())


def _close_opened(packet: Packet, embedded: Callable[[], Embedded]) -> None:
    """A field stays if it has a tag that would be nowhere else."""
    opened = [field for field in FIELDS if field.property.name in packet.texts(OPENED)]
    remaining = _visible(packet, [field for field in FIELDS if field not in opened and field.tags(packet)], embedded)
    for field in opened:
        elsewhere = {identity(field.parsed(field.spelled(tag))) for tag in remaining.values()}
        if elsewhere.issuperset(map(identity, field.tags(packet))):
            packet.drop(field.property)
    packet.drop(OPENED)
    packet.drop(COPIED)


def retag(packet: Packet, wanted: Sequence[str], scope: Scope, embedded: Callable[[], Embedded]) -> None:
    """A wanted tag that the user has set stays the user's."""
    own = own_tags(packet)
    for name in [name for name, model in own.items() if scope.covers(model, name) and name not in wanted]:
        _take_out(packet, name)
        del own[name]
    if own or wanted:
        users = _visible(packet, [field for field in FIELDS if field.tags(packet)], embedded)
        for name in own:
            users.pop(identity((name,)), None)
        own |= {name: scope.model for name in wanted if identity((name,)) not in users}
    if own:
        _copy_into_opened(packet, users.values())
        for field in FIELDS:
            field.add(packet, [(name,) for name in own])
    elif packet.texts(OPENED):
        _close_opened(packet, embedded)
    packet.replace(OWN, {f"{model}/{name}" for name, model in own.items()})
