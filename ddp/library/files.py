"""The photographs' files in some places, with the digests of those that are indexed. No torch."""

import multiprocessing
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path

from ddp.features.listing import Listings, read_stamp
from ddp.readers.walk import Walk, is_folder


@dataclass
class Files:
    """Names are plain text, since a million `Path`s take many seconds to make."""

    places: Sequence[Path]
    walk: Walk
    names: list[str] = field(default_factory=list)
    stamps: list[bytes | None] = field(default_factory=list)
    digests: list[str | None] = field(default_factory=list)
    folders: dict[Path, range] = field(default_factory=dict)  # with the places of their files among the names
    seconds: float = 0  # that the listing took


def list_files(places: Sequence[Path], exclude: Iterable[str] = ()) -> Files:
    files = Files(places, Walk(exclude))
    listings = Listings()
    started = time.monotonic()
    for place in places:
        start = len(files.names)
        for name in files.walk.name_images(place) if is_folder(place) else [str(place)]:
            stamp = read_stamp(name)
            files.names.append(name)
            files.stamps.append(stamp)
            files.digests.append(listings.digest(name, stamp))
        if is_folder(place):
            files.folders[place] = range(start, len(files.names))
    files.seconds = time.monotonic() - started
    return files


def _send_files(receiver: Connection, sender: Connection, places: Sequence[Path], exclude: Sequence[str]) -> None:
    """Whatever goes wrong here happens again in the command's own process, which reports it."""
    receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(Exception):
        sender.send(list_files(places, exclude))


class FilesAhead:
    """For a command: another process lists the files, in the seconds that this one takes to load its model."""

    def __init__(self, places: Sequence[Path], exclude: Iterable[str] | None = None) -> None:
        self.places = places
        self.exclude = list(exclude or ())
        self._receiver = None
        if "torch" not in sys.modules and any(map(is_folder, places)):
            self._receiver, sender = multiprocessing.Pipe(duplex=False)
            arguments = self._receiver, sender, places, self.exclude
            multiprocessing.Process(target=_send_files, args=arguments, daemon=True).start()
            sender.close()

    @cached_property
    def files(self) -> Files:
        if self._receiver:
            with self._receiver, suppress(EOFError, OSError):
                return self._receiver.recv()
        return list_files(self.places, self.exclude)
