"""What a run would change in the sidecars of one photograph. Nothing is written here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from pathlib import Path
from typing import Literal

from ddp.base.errors import DDPError
from ddp.base.files import read_bytes
from ddp.sidecars.embedded import CARRIED, Embedded
from ddp.sidecars.fields import FIELDS, SUBJECT, Tag, identify, spell_tag, split_levels
from ddp.sidecars.finding import Folder
from ddp.sidecars.packet import BLANK, Packet
from ddp.sidecars.record import CURRENT_FORMAT, FORMAT, MADE, OWN, Record, Scope
from ddp.sidecars.tags import ReadEmbedded, find_users_tags, find_written_back, notice_edits, retag

MAX_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Change:
    sidecar: Path
    kind: Literal["new", "changed", "deleted"]
    content: bytes
    added: list[str]
    removed: list[str]
    like_photo: bool  # whether it is to get the photograph's permissions, and not keep its own

    def rows(self) -> list[tuple[str, str, str]]:
        """A change with no tag to add or remove passes on what the user has changed elsewhere."""
        tags = [("add", tag) for tag in self.added] + [("remove", tag) for tag in self.removed]
        return [(str(self.sidecar), change, spell_tag(tag)) for change, tag in tags or [("align", "")]]


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    deleted: set[str]  # the wanted tags that the user has deleted
    unrecorded: set[str]  # the withdrawn tags of sidecars that are left without a record


def _read(path: Path) -> Packet:
    content = read_bytes(path, MAX_BYTES)
    try:
        return Packet(content)
    except DDPError as error:
        raise DDPError(f"{path}: {error}.") from None


def _without_own_tags(packet: Packet) -> Packet:
    bare = Packet(packet.content())
    retag(bare, Record.read(bare).own, Record(), Embedded)
    bare.drop(FORMAT)
    return bare


def _start(embedded: Embedded, shared: Path | None) -> tuple[Packet, str]:
    """A new sidecar, with the carried fields of name.xmp and of the photograph, and a word for that source."""
    packet = Packet()
    for source in [*([_without_own_tags(_read(shared))] if shared else []), Packet(embedded.xmp)]:
        for own in CARRIED:
            if not packet.has(own.place):
                packet.copy(source, own.place)
    embedded.fill(packet)
    inside = find_users_tags(Packet(), (), lambda: embedded).values()
    for field in FIELDS:
        if packet.has(field.place):
            field.add(packet, inside)
    return packet, "sidecar" if shared else "photograph" if embedded.xmp != BLANK or embedded.older else "nothing"


def _is_as_made(packet: Packet) -> bool:
    """Whether ddp made the file, and nothing else has written to it since."""
    digest = "".join(packet.texts(MADE)).partition(" ")[2]
    if not digest:
        return False
    return _without_own_tags(packet).digest() == digest


class Sidecar:
    """One that is there, or is to be made, on its way through a run."""

    def __init__(self, path: Path, embedded: ReadEmbedded, withdrawn: frozenset[str], exists: bool = True) -> None:
        self.path = path
        self.embedded = embedded
        self.packet = _read(path) if exists else Packet()
        self.before = self.packet.content() if exists else None
        self.is_ours = not exists or _is_as_made(self.packet)
        self.is_old_copy = self.packet.has(MADE) and not self.packet.has(FORMAT)
        self.is_unseen = exists and not (self.packet.has(FORMAT) or self.packet.has(OWN))
        record = Record.read(self.packet)
        self.record = notice_edits(self.packet, replace(record, withdrawn=record.withdrawn | withdrawn))
        self.present = {*self.record.own, *find_written_back(self.packet, self.record)}
        self.old = set(self.present)

    def inherit(self, other: "Sidecar") -> None:
        """darktable writes a new duplicate's sidecar from its database: with ddp's tags, but without the record."""
        if self.is_unseen and other.packet.has(FORMAT):
            own = {name: model for name, model in other.record.own.items() if SUBJECT.holds(self.packet, name)}
            deleted = self.record.deleted | other.record.deleted.difference(own)
            self.record = replace(self.record, own={**own, **self.record.own}, deleted=deleted)
            self.present.update(own)
            self.old.update(own)

    def _mend_old_copy(self) -> None:
        """Sidecars of format 1 began with all of the photograph's XMP, and with nothing of its IPTC and EXIF."""
        self.packet.drop_repeats(Packet(self.embedded().xmp), kept=[own.place for own in CARRIED])
        self.embedded().fill(self.packet)

    def update(self, wanted: Sequence[str], scope: Scope, shared: Path | None) -> None:
        """A sidecar that is ddp's alone follows its source. Not once that source is gone: it has the only copy then."""
        decided = self.record.decide(wanted, scope)
        made = self.packet.texts(MADE)
        self.is_ours &= not self.record.deleted
        if self.is_ours and (made or decided.own):
            fresh, source = _start(self.embedded(), shared)
            lost = {"photograph": source == "nothing", "sidecar": source != "sidecar"}
            self.is_ours = not (made and lost.get(made[0].partition(" ")[0]))
            if self.is_ours and made != [f"{source} {fresh.digest()}"]:
                fresh.replace(MADE, {f"{source} {fresh.digest()}"})
                self.packet = fresh
                self.present = set()
        elif self.is_old_copy:
            self._mend_old_copy()
        self.record = retag(self.packet, self.present, decided, self.embedded)

    def change(self) -> Change | None:
        added = sorted(self.record.own.keys() - self.old)
        removed = sorted(self.old - self.record.own.keys())
        if self.is_ours and not self.record.own:
            return Change(self.path, "deleted", b"", [], removed, False) if self.before else None
        content = self.packet.content()
        if content == self.before:
            return None
        like_photo = self.before is None or self.is_old_copy
        return Change(self.path, "changed" if self.before else "new", content, added, removed, like_photo)


def _list_sidecars(
    photo: Path, folder: Folder, make: bool, withdrawn: frozenset[str]
) -> tuple[list[Sidecar], Path | None]:
    """Those of the photograph and of its RAW files, with any that are to be made, and the place of name.xmp."""
    leads = folder.leads(photo)
    raws = folder.find_raws(photo) if leads else []
    readers = {file: cache(partial(Embedded.of, file)) for file in (photo, *raws)}
    found = {
        file: [Sidecar(path, read, withdrawn) for path in folder.find_versions(file)] for file, read in readers.items()
    }
    sidecars = [sidecar for own in found.values() for sidecar in own]
    shared = folder.find_shared(photo)
    of_all = cache(lambda: reduce(Embedded.join, (read() for read in readers.values())))
    if shared and leads:
        return [*sidecars, Sidecar(shared, of_all, withdrawn)], shared
    # Every program reads name.xmp, and Lightroom no other. But it would hide another program's sidecar from digiKam.
    if make and raws and all(sidecar.is_ours for sidecar in sidecars):
        shared = photo.with_suffix(".xmp")
        if not os.path.lexists(shared):
            return [*sidecars, Sidecar(shared, of_all, withdrawn, exists=False)], shared
        shared = None  # it belongs to a file without a suffix
    lacking = [file for file in readers if make and not found[file]]
    made = [Sidecar(file.with_name(f"{file.name}.xmp"), readers[file], withdrawn, exists=False) for file in lacking]
    return sidecars + made, shared


def plan_changes(photo: Path, folder: Folder, wanted: Sequence[str], scope: Scope, withdrawn: frozenset[str]) -> Plan:
    """Every sidecar that the photograph has gets the tags, since each program reads another. Without any, one is made.

    `withdrawn` stands in for a record that has gone with ddp's last tag.
    """
    sidecars, shared = _list_sidecars(photo, folder, bool(wanted), withdrawn)
    heir = next((sidecar for sidecar in sidecars if sidecar.path == shared), None)
    superseded = [sidecar for sidecar in sidecars if heir and sidecar.is_ours and sidecar is not heir]  # they hide it
    if not sidecars:
        return Plan([], set(), set(withdrawn if scope.model else ()))

    for sidecar in sidecars:
        for other in sidecars:
            sidecar.inherit(other)
    if heir:  # other models' tags move along
        inherited = {name: model for sidecar in superseded for name, model in sidecar.record.own.items()}
        heir.record = replace(heir.record, own={**inherited, **heir.record.own})
    for sidecar in sidecars:
        source = shared if sidecar is not heir and (heir is None or heir.before) else None
        sidecar.update(wanted, Scope() if sidecar in superseded else scope, source)
    records = [sidecar.record for sidecar in sidecars]
    has_record = any(record.own or record.deleted for record in records)
    for sidecar in sidecars:
        sidecar.packet.replace(FORMAT, {CURRENT_FORMAT} if has_record else set())
    return Plan(
        changes=list(filter(None, (sidecar.change() for sidecar in sidecars))),
        deleted={name for record in records for name in record.deleted if name in wanted},
        unrecorded={name for record in records if not record.own for name in record.withdrawn},
    )


def read_keywords(photo: Path, folder: Folder) -> list[Tag]:
    """The user's own, in the photograph and in its sidecars. None that ddp has written."""
    inside = reduce(Embedded.join, map(Embedded.of, dict.fromkeys([photo, *folder.find_raws(photo)])))
    sidecars, _ = _list_sidecars(photo, folder, make=False, withdrawn=frozenset())
    copied = Record.read(Packet(inside.xmp))  # a program may have written a sidecar's content into the photograph
    tags = {} if sidecars else find_users_tags(Packet(), (), lambda: inside)
    for sidecar in sidecars:
        for other in sidecars:
            sidecar.inherit(other)
        tags |= find_users_tags(sidecar.packet, sidecar.present, sidecar.embedded)
    ours = {identify(split_levels(name)) for name in copied.own}
    return [tag for key, tag in tags.items() if key not in ours]
