"""A photograph's sidecar on disk: what a run would change in it, and making that change."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from ddp.base.errors import DDPError, printable
from ddp.base.files import read_bytes, writable_target, write_bytes
from ddp.sidecars.embedded import Embedded
from ddp.sidecars.packet import Packet
from ddp.sidecars.tags import MADE, Scope, own_tags, retag

MAX_BYTES = 32 * 2**20
SUFFIXES = (".xmp", ".XMP")
KINDS = ("new", "changed", "deleted", "skipped")


def scope_of(model: Path, classes: Collection[str], only_classes: bool = False) -> Scope:
    return Scope(printable(model.resolve().name).strip(), classes, only_classes)


@dataclass(frozen=True)
class Change:
    sidecar: Path
    before: bytes | None  # None where there is no file
    after: bytes | None
    added: list[str]
    removed: list[str]

    @property
    def kind(self) -> str:
        return "new" if self.before is None else "deleted" if self.after is None else "changed"

    def rows(self) -> list[tuple[str, str, str]]:
        """A change with no tag to add or remove brings the three fields into line."""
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


def _new_packet(photo: Path, embedded: Embedded) -> Packet:
    """It starts as a copy of what it takes the place of: name.xmp, or else the photograph's own XMP."""
    if shared := _existing(photo.with_suffix("")):
        return _parsed(shared, read_bytes(shared, MAX_BYTES))
    return Packet(embedded.xmp)


def _first_tags(photo: Path, wanted: Sequence[str], scope: Scope) -> Change | None:
    embedded = Embedded.of(photo)
    packet = _new_packet(photo, embedded)
    retag(packet, wanted, scope, lambda: embedded)
    if not (added := sorted(own_tags(packet))):
        return None
    packet.replace(MADE, {"sidecar"})
    return Change(photo.with_name(photo.name + SUFFIXES[0]), None, packet.content(), added, [])


def _later_tags(photo: Path, sidecar: Path, wanted: Sequence[str], scope: Scope) -> Change | None:
    before = read_bytes(sidecar, MAX_BYTES)
    packet = _parsed(sidecar, before)
    unchanged = packet.content()
    old = own_tags(packet).keys()
    embedded = cache(partial(Embedded.of, photo))
    retag(packet, wanted, scope, embedded)
    if packet.content() == unchanged:
        return None
    new = own_tags(packet).keys()
    needless = False
    if packet.texts(MADE) and not new:
        packet.drop(MADE)
        needless = packet.says_the_same_as(_new_packet(photo, embedded()))
    return Change(sidecar, before, None if needless else packet.content(), sorted(new - old), sorted(old - new))


def planned(photo: Path, wanted: Sequence[str], scope: Scope) -> Change | None:
    """None where the sidecar is right as it is."""
    if sidecar := _existing(photo):
        return _later_tags(photo, sidecar, wanted, scope)
    return _first_tags(photo, wanted, scope) if wanted else None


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
        if change.after is None:
            change.sidecar.unlink()
        else:
            write_bytes(target, change.after)

    def summary(self) -> str:
        return ", ".join(f"{self.counts[kind]:,} {kind}" for kind in KINDS)
