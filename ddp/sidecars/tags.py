"""ddp's own tags among the user's, in one sidecar. Its record tells them apart."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ddp.sidecars import fields
from ddp.sidecars.embedded import Embedded
from ddp.sidecars.fields import (
    FIELDS,
    HIERARCHY,
    SUBJECT,
    TAGS_LIST,
    WITH_LEVELS,
    Field,
    Tag,
    identify,
    list_fields,
    split_levels,
)
from ddp.sidecars.packet import Packet
from ddp.sidecars.record import ADDED_FIELDS, COPIES, EMPTY_FIELDS, LEVELS, MADE, Record

ReadEmbedded = Callable[[], Embedded]  # which opens the photograph, and is called only where that is needed


def _find_copies(packet: Packet, field: Field) -> set[Tag]:
    entries = (entry.partition("/") for entry in packet.texts(COPIES))
    return {field.parse(text) for name, _, text in entries if name == field.name}


def _is_original(packet: Packet, field: Field, name: str) -> bool:
    """Whether the field has the tag, and not as ddp's copy from another field."""
    return field.holds(packet, name) and identify(split_levels(name)) not in map(identify, _find_copies(packet, field))


def find_users_tags(packet: Packet, own: Collection[str], embedded: ReadEmbedded) -> dict[Tag, Tag]:
    """What some program would show, had ddp written nothing. For a field that is absent it goes by the photograph."""
    added = [field for field in FIELDS if field.name in packet.texts(ADDED_FIELDS) or not packet.has(field.place)]
    tags = {}
    for field in FIELDS:
        names = [*own, *(packet.texts(LEVELS) if field is SUBJECT else ())]
        ours = {identify(tag) for tag in [*map(split_levels, names), *_find_copies(packet, field)]}
        tags[field] = [tag for tag in field.tags(packet) if identify(tag) not in ours]
        if field in added:
            tags[field] += field.tags(Packet(embedded().xmp))
    keywords = [(keyword,) for keyword in embedded().keywords] if set(WITH_LEVELS) <= set(added) else []
    return fields.merge_tags((tag for field in WITH_LEVELS for tag in tags[field]), tags[SUBJECT] + keywords)


def _rejoin(packet: Packet, name: str) -> None:
    """darktable cuts a tag at its commas, if another program has spelled it with true ones."""
    parts = [part.strip() for part in name.split(",")]
    if len(parts) > 1 and HIERARCHY.holds(packet, parts[0]) and not HIERARCHY.holds(packet, name):
        for field in (HIERARCHY, SUBJECT):
            field.add_own(packet, name)
            for part in parts:
                if not _is_original(packet, TAGS_LIST, part):
                    field.remove(packet, field.parse(field.spell(split_levels(part))))


def notice_edits(packet: Packet, record: Record) -> Record:
    """The record, with what other programs have done to ddp's tags since it was written.

    Each program writes only some of the fields, so a tag that is missing from any one has been deleted.
    """
    for name in record.own:
        _rejoin(packet, name)
    gone = {name for name in record.own if not all(field.holds(packet, name) for field in list_fields(name))}
    set_again = {name for name in record.deleted if any(_is_original(packet, field, name) for field in WITH_LEVELS)}
    return replace(record, deleted=record.deleted - set_again | gone)


def find_written_back(packet: Packet, record: Record) -> set[str]:
    """digiKam adds a sidecar's tags to those in its database, and writes them all when it next saves."""
    return {name for name in record.withdrawn if _is_original(packet, TAGS_LIST, name)}


def _take_out(packet: Packet, name: str, users: Collection[Tag]) -> None:
    """A flat `cat` stays where it also stands for the user's Animals/cat."""
    is_level = any(identify((name,))[0] in identify(tag) for tag in users if len(tag) > 1)
    for field in WITH_LEVELS if is_level else list_fields(name):
        field.remove(packet, split_levels(name))
    fields.remove_echoes(packet, name)


def _repeat_levels(packet: Packet, own: Collection[str], users: Collection[Tag]) -> None:
    """dc:subject has no levels, so it gets each as a keyword, as in Lightroom. Those that it had stay the user's."""
    tags = list(map(split_levels, own))
    wanted = {level for tag in tags if len(tag) > 1 for level in tag}
    needed = {level for tag in [*tags, *(own[-1:] for own in users)] for level in identify(tag)}
    for level in packet.texts(LEVELS):
        if identify((level,))[0] not in needed:
            SUBJECT.remove(packet, (level,))
    added = {level for level in wanted if level in packet.texts(LEVELS) or not SUBJECT.holds(packet, level)}
    for level in sorted(added):
        SUBJECT.add_own(packet, level)
    packet.replace(LEVELS, added)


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
            copies = {field.key(tag): tag for tag in _find_copies(packet, field)}
            is_read = has_own or any(field.key(tag) not in copies for tag in field.tags(packet))
            wanted = users if is_read else []
            for key in copies.keys() - set(map(field.key, wanted)):
                field.remove(packet, copies.pop(key))
            fresh = field.find_lacking(packet, [tag for tag in wanted if field.key(tag) not in copies])
            field.add(packet, fresh)
            entries.update(f"{field.name}/{field.spell(tag)}" for tag in [*copies.values(), *fresh])
    packet.replace(COPIES, entries)


def _close_fields(packet: Packet) -> None:
    for field in FIELDS:
        if field.name in packet.texts(ADDED_FIELDS) and not field.tags(packet):
            packet.drop(field.place)
    for note in (ADDED_FIELDS, EMPTY_FIELDS, COPIES, MADE):
        packet.drop(note)


def retag(packet: Packet, present: Collection[str], wanted: Record, embedded: ReadEmbedded) -> Record:
    """Go from the `present` tags of ddp's to the wanted ones, and return the record as it is written.

    A tag that the user has set stays the user's.
    """
    if present or wanted.own:
        users = find_users_tags(packet, present, embedded)
        own = {name: model for name, model in wanted.own.items() if identify(split_levels(name)) not in users}
        withdrawn = frozenset(name for name in wanted.withdrawn if identify(split_levels(name)) not in users)
        wanted = Record(own, wanted.deleted, withdrawn)
        if own:
            _note_fields_without_tags(packet)
        for name in set(present).difference(own):
            _take_out(packet, name, users.values())
        _mirror(packet, users.values(), bool(own))
        for field in FIELDS:
            for name in own:
                if field in list_fields(name):
                    field.add_own(packet, name)
        _repeat_levels(packet, own, users.values())
        if not own:
            _close_fields(packet)
    wanted.write(packet)
    return wanted
