"""The photographs' files in some places, with the digests of those that are indexed. No torch."""

import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from multiprocessing.connection import Connection
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.features.listing import Listings, read_stamp
from ddp.readers.walk import Walk, is_folder


@dataclass
class Files:
    """Names are plain text, since a million `Path`s take many seconds to make."""

    places: Sequence[Path] = ()
    walk: Walk = field(default_factory=Walk)
    names: list[str] = field(default_factory=list)
    stamps: list[bytes | None] = field(default_factory=list)
    digests: list[str | None] = field(default_factory=list)
    folders: dict[Path, range] = field(default_factory=dict)  # with the places of their files among the names
    seconds: float = 0  # that the listing took

    def split(self, length: int) -> list["Files"]:
        pieces = (slice(start, start + length) for start in range(0, len(self.names), length))
        return [Files(names=self.names[own], stamps=self.stamps[own], digests=self.digests[own]) for own in pieces]

    def report(self, on_error: Callable[[DDPError], None]) -> None:
        """What gave no photograph."""
        self.walk.report()
        for folder in (folder for folder, found in self.folders.items() if not found):
            on_error(DDPError(f"{folder}: the folder holds no images"))
        for error in self.walk.unreadable:
            on_error(error)


def list_files(places: Sequence[Path], exclude: Iterable[str] = (), listed: Sequence[Path] = ()) -> Files:
    """`listed` are further places, from a file. One of those may be missing, as any file may be unreadable."""
    files = Files(places, Walk(exclude))
    listings = Listings()
    started = time.monotonic()
    for place in (*places, *listed):
        start = len(files.names)
        has_files = is_folder(place)
        for name in files.walk.name_images(place) if has_files else [str(place)]:
            stamp = read_stamp(name)
            files.names.append(name)
            files.stamps.append(stamp)
            files.digests.append(listings.digest(name, stamp))
        if has_files:
            files.folders[place] = range(start, len(files.names))
    files.seconds = time.monotonic() - started
    return files


def _send_files(receiver: Connection, sender: Connection, find: Callable[[], Files]) -> None:
    """Whatever goes wrong here happens again in the command's own process, which reports it."""
    receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(Exception):
        sender.send(find())


class FilesAhead:
    """For a command: another process lists the files, in the seconds that this one takes to load its model."""

    def __init__(self, places: Sequence[Path], exclude: Sequence[str] = (), listed: Sequence[Path] = ()) -> None:
        self._find = partial(list_files, places, exclude, listed)
        self._receiver = None
        if "torch" not in sys.modules and (listed or any(map(is_folder, places))):
            self._receiver, sender = multiprocessing.Pipe(duplex=False)
            multiprocessing.Process(target=_send_files, args=(self._receiver, sender, self._find), daemon=True).start()
            sender.close()

    @cached_property
    def files(self) -> Files:
        if self._receiver:
            with self._receiver, suppress(EOFError, OSError):
                return self._receiver.recv()
        return self._find()
