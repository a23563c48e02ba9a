"""What a run would change in the sidecars of one photograph. Nothing is written here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from ddp.base.errors import DDPError
from ddp.base.files import read_bytes
from ddp.sidecars.embedded import CARRIED, Embedded
from ddp.sidecars.fields import FIELDS, SUBJECT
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
        return [(str(self.sidecar), change, tag) for change, tag in tags or [("align", "")]]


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


def plan_changes(photo: Path, folder: Folder, wanted: Sequence[str], scope: Scope, withdrawn: frozenset[str]) -> Plan:
    """Every sidecar that the photograph has gets the tags, since each program reads another. Without any, one is made.

    `withdrawn` stands in for a record that has gone with ddp's last tag.
    """
    embedded = cache(partial(Embedded.of, photo))
    shared = folder.find_shared(photo)
    leads = folder.leads(photo)
    sidecars = [Sidecar(path, embedded, withdrawn) for path in folder.find_versions(photo)]
    superseded = []
    if shared and leads:
        superseded = [sidecar for sidecar in sidecars if sidecar.is_ours]  # which would hide name.xmp
        sidecars.append(Sidecar(shared, embedded, withdrawn))
    if wanted and not sidecars:
        sidecars.append(Sidecar(photo.with_name(f"{photo.name}.xmp"), embedded, withdrawn, exists=False))
    for raw in folder.find_raws(photo) if leads else ():
        sidecars += [Sidecar(path, Embedded, withdrawn) for path in folder.find_versions(raw)]
    if not sidecars:
        return Plan([], set(), set(withdrawn if scope.model else ()))

    for sidecar in sidecars:
        for other in sidecars:
            sidecar.inherit(other)
    for sidecar in superseded:  # other models' tags move along
        heir = next(other for other in sidecars if other.path == shared)
        heir.record = replace(heir.record, own={**sidecar.record.own, **heir.record.own})
    for sidecar in sidecars:
        sidecar.update(wanted, Scope() if sidecar in superseded else scope, shared)
    records = [sidecar.record for sidecar in sidecars]
    has_record = any(record.own or record.deleted for record in records)
    for sidecar in sidecars:
        sidecar.packet.replace(FORMAT, {CURRENT_FORMAT} if has_record else set())
    return Plan(
        changes=list(filter(None, (sidecar.change() for sidecar in sidecars))),
        deleted={name for record in records for name in record.deleted if name in wanted},
        unrecorded={name for record in records if not record.own for name in record.withdrawn},
    )
