"""A photograph's sidecar on disk: what a run would change in it, and making that change."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Literal

from ddp.base.errors import DDPError, printable
from ddp.base.files import read_bytes, writable_target, write_bytes
from ddp.readers.walk import UNREAD_KINDS
from ddp.sidecars.embedded import Embedded
from ddp.sidecars.fields import FIELDS
from ddp.sidecars.packet import BLANK, Packet
from ddp.sidecars.tags import MADE, Scope, decided, own_tags, retag, users_tags

MAX_BYTES = 32 * 2**20
SUFFIXES = (".xmp", ".XMP")
KINDS = ("new", "changed", "deleted", "skipped")
# Their edits are in a developed photograph's pixels already, and from a sidecar they would be applied again.
DEVELOPERS = ("http://darktable.sf.net/", "http://ns.adobe.com/camera-raw-settings/1.0/")


def scope_of(model: Path, classes: Collection[str], only_classes: bool = False) -> Scope:
    return Scope(printable(model.resolve().name).strip(), classes, only_classes)


@dataclass(frozen=True)
class Change:
    sidecar: Path
    kind: Literal["new", "changed", "deleted"]
    content: bytes
    added: list[str]
    removed: list[str]

    def rows(self) -> list[tuple[str, str, str]]:
        """A change with no tag to add or remove passes on what the user has changed elsewhere."""
        tags = [("add", tag) for tag in self.added] + [("remove", tag) for tag in self.removed]
        return [(str(self.sidecar), change, tag) for change, tag in tags or [("align", "")]]


def _existing(stem: Path) -> Path | None:
    paths = (stem.with_name(stem.name + suffix) for suffix in SUFFIXES)
    return next(filter(os.path.lexists, paths), None)


def _parsed(path: Path, content: bytes) -> Packet:
    try:
        return Packet(content)
    except DDPError as error:
        raise DDPError(f"{path}: {error}.") from None


def _shared_sidecar(photo: Path) -> Path | None:
    """name.xmp, unless it is that of a raw file of the same name."""
    shared = _existing(photo.with_suffix(""))
    raws = (photo.with_suffix(case(suffix)) for suffix in UNREAD_KINDS["RAW"].split() for case in (str, str.upper))
    return shared if shared and not any(map(os.path.lexists, raws)) else None


def _start(photo: Path, embedded: Embedded) -> Packet:
    """A new sidecar repeats what it takes the place of: name.xmp, or else the photograph's own XMP."""
    packet = Packet(embedded.xmp)
    if shared := _shared_sidecar(photo):
        inside = users_tags(Packet(), lambda: embedded).values()
        packet = _parsed(shared, read_bytes(shared, MAX_BYTES))
        for own in FIELDS:
            if packet.has(own.place):
                own.add(packet, inside)
    for namespace in DEVELOPERS:
        packet.drop_namespace(namespace)
    return packet


def _source(photo: Path, embedded: Embedded) -> str:
    return "sidecar" if _shared_sidecar(photo) else "nothing" if embedded.xmp == BLANK else "photograph"


def _made(photo: Path, wanted: Mapping[str, str], embedded: Embedded) -> Packet | None:
    """None where it would have no tag of ddp's."""
    packet = _start(photo, embedded)
    record = f"{_source(photo, embedded)} {packet.digest()}"
    retag(packet, wanted, lambda: embedded)
    packet.replace(MADE, {record})
    return packet if own_tags(packet) else None


def _bare_digest(packet: Packet) -> str:
    bare = Packet(packet.content())
    retag(bare, {}, lambda: Embedded(BLANK, []))
    return bare.digest()


def _retagged(photo: Path, packet: Packet, wanted: Mapping[str, str]) -> Packet | None:
    """A sidecar that is ddp's alone follows its source, and goes with its last tag. Not once that source is gone."""
    embedded = cache(partial(Embedded.of, photo))
    source, _, digest = "".join(packet.texts(MADE)).partition(" ")
    if digest and digest == _bare_digest(packet) and (source == "nothing" or source == _source(photo, embedded())):
        if not wanted:
            return None
        if _start(photo, embedded()).digest() != digest:
            return _made(photo, wanted, embedded())
    retag(packet, wanted, embedded)
    return packet


def planned(photo: Path, wanted: Sequence[str], scope: Scope) -> Change | None:
    """None where the sidecar is right as it is."""
    sidecar = _existing(photo)
    if sidecar is None:
        if not wanted:
            return None
        made = _made(photo, dict.fromkeys(wanted, scope.model), Embedded.of(photo))
        if made is None:
            return None
        return Change(photo.with_name(f"{photo.name}.xmp"), "new", made.content(), sorted(own_tags(made)), [])
    packet = _parsed(sidecar, read_bytes(sidecar, MAX_BYTES))
    before = packet.content()
    old = own_tags(packet).keys()
    result = _retagged(photo, packet, decided(packet, wanted, scope))
    if result is None:
        return Change(sidecar, "deleted", b"", [], sorted(old))
    if result.content() == before:
        return None
    new = own_tags(result).keys()
    return Change(sidecar, "changed", result.content(), sorted(new - old), sorted(old - new))


@dataclass
class Writer:
    """One run over any number of photographs. A sidecar that cannot be read or written costs only itself."""

    scope: Scope
    on_error: Callable[[DDPError], None]
    dry_run: bool = False
    counts: Counter[str] = field(default_factory=Counter)  # of each kind of change, and "unchanged" and "skipped"

    def update(self, photo: Path, wanted: Sequence[str]) -> Change | None:
        try:
            if change := planned(photo, wanted, self.scope):
                self._make(change)
        except (DDPError, OSError) as error:
            self.skip(photo, str(error))
            return None
        self.counts[change.kind if change else "unchanged"] += 1
        return change

    def skip(self, photo: Path, reason: str) -> None:
        self.counts["skipped"] += 1
        self.on_error(DDPError(f"The sidecar of {photo} is left as it is. {reason}"))

    def _make(self, change: Change) -> None:
        target = writable_target(change.sidecar)
        if not os.access(target.parent, os.W_OK):
            raise DDPError(f"The folder {target.parent} is write-protected.")
        if self.dry_run:
            return
        if change.kind == "deleted":
            change.sidecar.unlink()
        else:
            write_bytes(target, change.content)

    def summary(self) -> str:
        return ", ".join(f"{self.counts[kind]:,} {kind}" for kind in KINDS)
