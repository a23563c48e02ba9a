"""Finding the files and images in a folder, and saying what was passed over."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ddp.base.errors import DDPError, listing, printable

log = logging.getLogger(__name__)

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"}
SUFFIXES |= {".heic", ".heif", ".hif"}
UNREAD_KINDS = {
    "RAW": ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .mrw .nef .nrw .orf .pef .raf .raw .rw2 .sr2 .srw .x3f",
    "video": ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv",
    "other pictures": ".dcm .eps .exr .hdr .ico .jp2 .jxl .pbm .pdf .pgm .ppm .psd .svg .tga .xcf",
}
KIND_OF = {suffix: kind for kind, suffixes in UNREAD_KINDS.items() for suffix in suffixes.split()}
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def _listed(folder: Path) -> list[tuple[Path, bool]]:
    """With whether each is a plain file within reach, and no link. A folder tells that without a look at the file."""
    reachable = os.access(folder, os.X_OK)
    with os.scandir(folder) as found:
        shown = [entry for entry in found if not entry.name.startswith(".") and entry.name not in CLUTTER]
    shown.sort(key=lambda entry: os.path.normcase(entry.name))
    return [(folder / entry.name, reachable and entry.is_file(follow_symlinks=False)) for entry in shown]


def entries(folder: Path) -> list[Path]:
    """A folder's content in order, without what operating systems leave there. Empty if it cannot be listed."""
    try:
        return [path for path, _ in _listed(folder)]
    except (OSError, ValueError):
        return []


def is_file(path: Path) -> bool:
    """False too for a name that the system refuses, where pathlib would raise."""
    return os.path.isfile(path)  # noqa: PTH113


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def require_places(places: Iterable[Path]) -> None:
    if missing := [place for place in places if not os.path.lexists(place)]:
        raise DDPError(f"There is no file or folder {missing[0]}.")


def _leads_upwards(folder: Path, *above: Path) -> bool:
    """Whether it is a link to a folder that holds it, or that holds one of `above`."""
    return folder.is_symlink() and any(
        place.resolve().is_relative_to(folder.resolve()) for place in (folder.parent, *above)
    )


def subfolders(folder: Path) -> list[Path]:
    """Those that can be read and that lead somewhere new."""
    found = [path for path in entries(folder) if is_folder(path) and path.name != "lost+found"]
    return [path for path in found if os.access(path, os.R_OK | os.X_OK) and not _leads_upwards(path)]


def child(folder: Path, *names: str) -> Path | None:
    """The first of these that the folder holds, in any letter case."""
    found = {path.name.lower(): path for path in entries(folder)}
    return next((found[name] for name in names if name in found), None)


def is_image(path: Path) -> bool:
    """By its suffix or, where it has none, by its content."""
    if path.suffix:
        return path.suffix.lower() in SUFFIXES and not is_folder(path)
    with suppress(Exception):  # whatever Pillow cannot open is no image
        if is_file(path):
            with Image.open(path, formats=("JPEG", "PNG", "WEBP", "TIFF", "GIF")):
                return True
    return False


class Walk:
    """Goes through folders at any depth and through links, and keeps count of what it cannot use."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self.problems: list[str] = []

    def files(self, folder: Path, *above: Path) -> Iterator[Path]:
        """A link that leads back up, or to one of `above`, is not followed. No folder is entered twice."""
        seen = set()
        waiting = [(folder, False)]
        while waiting:
            path, plain = waiting.pop()
            if plain:
                yield path
            elif not is_folder(path):
                if self._is_usable(path) and path != folder:
                    yield path
            elif path != folder and _leads_upwards(path, folder, *above):
                self.problems.append(f"{path}: a link to a folder above it")
            elif (real := path.resolve()) not in seen:
                seen.add(real)
                try:
                    waiting += reversed(_listed(path))
                except OSError as error:
                    self.problems.append(f"{path}: {error.strerror}")

    def _is_usable(self, path: Path) -> bool:
        """A link to a missing image is, so that it gets named with the other missing images."""
        try:
            path.stat()
        except OSError as error:
            if not (isinstance(error, FileNotFoundError) and path.suffix.lower() in SUFFIXES):
                self.problems.append(f"{path}: {error.strerror}")
                return False
        return True

    def images(self, folder: Path, *above: Path) -> Iterator[Path]:
        for path in self.files(folder, *above):
            suffix = path.suffix.lower()
            if suffix in SUFFIXES or is_image(path):
                yield path
            elif kind := KIND_OF.get(suffix):
                self.skipped[kind] += 1

    def report(self) -> None:
        if self.problems:
            log.warning("Passed over:\n  %s", listing(list(map(printable, self.problems)), "\n  "))
        if self.skipped:
            log.warning("%s", self.skipped_note())

    def skipped_note(self) -> str:
        total = self.skipped.total()
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.skipped.most_common())
        return f"Skipped {total:,} file{'s' * (total != 1)} that ddp does not read: {kinds}." if total else ""


def find_images(folder: Path, *above: Path) -> Iterator[Path]:
    return Walk().images(folder, *above)


def report_skipped(folder: Path) -> None:
    walk = Walk()
    for _ in walk.images(folder):
        pass
    walk.report()
