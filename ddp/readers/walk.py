"""Finding the files and images in a folder, and saying what was passed over."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ddp.base.errors import DDPError, format_count, join_some, make_printable
from ddp.data.raw import RAW_SUFFIXES
from ddp.readers.foreign import is_foreign

log = logging.getLogger(__name__)

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"}
SUFFIXES |= {".heic", ".heif", ".hif", *RAW_SUFFIXES}
DEVELOPED_SUFFIXES = SUFFIXES - RAW_SUFFIXES
UNREAD_KINDS = {
    "video": ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv",
    "other pictures": ".dcm .eps .exr .hdr .ico .jp2 .jxl .pbm .pdf .pgm .ppm .psd .raw .svg .tga .xcf",
}
KIND_OF = {suffix: kind for kind, suffixes in UNREAD_KINDS.items() for suffix in suffixes.split()}


def _find_suffix(name: str) -> str:
    """In lower case. Of a file without one it gives something that is no suffix."""
    return name[name.rfind(".") :].lower()


def _scan(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return sorted(found, key=lambda entry: os.path.normcase(entry.name))


def list_entries(folder: Path) -> list[Path]:
    """A folder's content in order, without what systems and programs leave there. Empty if it cannot be listed."""
    try:
        names = [entry.name for entry in _scan(folder)]
    except (OSError, ValueError):
        return []
    return [folder / name for name in names if not (name.startswith(".") or is_foreign(name))]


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
    places = (folder.parent, *above)
    return folder.is_symlink() and any(place.resolve().is_relative_to(folder.resolve()) for place in places)


def list_subfolders(folder: Path) -> list[Path]:
    """Those that can be read and that lead somewhere new."""
    found = [path for path in list_entries(folder) if is_folder(path)]
    return [path for path in found if os.access(path, os.R_OK | os.X_OK) and not _leads_upwards(path)]


def find_child(folder: Path, *names: str) -> Path | None:
    """The first of these that the folder holds, in any letter case."""
    found = {path.name.lower(): path for path in list_entries(folder)}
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
    """Goes through folders at any depth and through links, and keeps count of what it cannot use.

    Within a folder, it leaves out other programs' folders and whatever matches one of the patterns in `exclude`.
    """

    def __init__(self, exclude: str | Iterable[str] = ()) -> None:
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        if not all(Path(pattern).parts for pattern in self.exclude):
            raise DDPError("--exclude needs a name or a pattern, such as Scans or '*.png'.")
        self.skipped: dict[str, str] = {}  # each file's kind
        self.foreign: list[str] = []
        self.excluded = 0
        self._developed: set[str] = set()  # RAW files that have a developed picture beside them
        self.problems: list[str] = []  # links that lead nowhere new
        self.unreadable: list[DDPError] = []  # what may hold photographs, but is closed

    def _is_excluded(self, path: str) -> bool:
        excluded = any(Path(path).absolute().match(pattern) for pattern in self.exclude)
        self.excluded += excluded
        return excluded

    def _enter(self, folder: Path, is_named: bool) -> list[tuple[str, bool]]:
        """Its content, with whether each is a plain file. A folder tells that without a look at the file."""
        found: list[os.DirEntry[str]] = []
        try:
            if is_named or not is_foreign(folder.name):
                found = _scan(folder)
        except OSError as error:
            self.unreadable.append(DDPError(f"{folder}: the folder cannot be read ({error.strerror})"))
        if not is_named and is_foreign(folder.name, [entry.name for entry in found]):
            self.foreign.append(make_printable(str(folder)))
            return []
        reachable = os.access(folder, os.X_OK)
        prefix = str(folder / "_")[:-1]
        shown = [(prefix + entry.name, entry) for entry in found if not entry.name.startswith(".")]
        kept = [(path, entry) for path, entry in shown if not (self.exclude and self._is_excluded(path))]
        if raws := [path for path, _ in kept if _find_suffix(path) in RAW_SUFFIXES]:
            stems = {path.rpartition(".")[0] for path, _ in kept if _find_suffix(path) in DEVELOPED_SUFFIXES}
            self._developed.update(path for path in raws if path.rpartition(".")[0] in stems)
        return [(path, reachable and entry.is_file(follow_symlinks=False)) for path, entry in kept]

    def _name_files(self, folder: Path, *above: Path) -> Iterator[str]:
        """As text, since a `Path` takes longer to make than a file to find."""
        seen = set()
        waiting = [(str(folder), False)]
        while waiting:
            name, plain = waiting.pop()
            if plain:
                yield name
            elif not is_folder(path := Path(name)):
                if self._is_usable(path) and path != folder:
                    yield name
            elif path != folder and _leads_upwards(path, folder, *above):
                self.problems.append(f"{path}: a link to a folder above it")
            elif (real := path.resolve()) not in seen:
                seen.add(real)
                waiting += reversed(self._enter(path, is_named=path == folder))

    def files(self, folder: Path, *above: Path) -> Iterator[Path]:
        """A link that leads back up, or to one of `above`, is not followed. No folder is entered twice."""
        return map(Path, self._name_files(folder, *above))

    def _is_usable(self, path: Path) -> bool:
        """A link to a missing image is, so that it gets named with the other missing images."""
        try:
            path.stat()
        except PermissionError as error:
            self.unreadable.append(DDPError(f"{path}: cannot be read ({error.strerror})"))
            return False
        except OSError as error:
            if not (isinstance(error, FileNotFoundError) and path.suffix.lower() in SUFFIXES):
                self.problems.append(f"{path}: {error.strerror}")
                return False
        return True

    def name_images(self, folder: Path, *above: Path) -> Iterator[str]:
        """A RAW file and a developed picture of the same name are one photograph, for which the latter stands."""
        for name in self._name_files(folder, *above):
            if name in self._developed:
                continue
            suffix = _find_suffix(name)
            if suffix in SUFFIXES or is_image(Path(name)):
                yield name
            elif kind := KIND_OF.get(suffix):
                self.skipped[name] = kind

    def images(self, folder: Path, *above: Path) -> Iterator[Path]:
        return map(Path, self.name_images(folder, *above))

    def report(self) -> None:
        """All but what is unreadable, which the caller treats as it does an unreadable photograph."""
        if self.problems:
            log.warning("Passed over:\n  %s", join_some(list(map(make_printable, self.problems)), "\n  "))
        if note := self.skipped_note():
            log.warning("%s", note)

    def list_passed(self) -> list[object]:
        """The same as `list_skipped`, to count or to compare."""
        return [*self.foreign, *self.problems, *self.skipped]

    def list_skipped(self) -> list[str]:
        """Each file or folder that gave no photograph, with the reason."""
        files = [f"{path}: ddp does not read this kind ({kind})" for path, kind in self.skipped.items()]
        folders = [f"{folder}: a folder of another program, or marked .nomedia" for folder in self.foreign]
        return [*folders, *self.problems, *files]

    def skipped_note(self) -> str:
        notes = []
        if total := len(self.skipped):
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(self.skipped.values()).most_common())
            notes.append(f"Skipped {format_count(total, 'file')} that ddp does not read: {kinds}.")
        if self.foreign:
            folders = format_count(len(self.foreign), "folder")
            names = join_some(self.foreign, most=10)
            notes.append(f"Skipped {folders} of other programs, or marked .nomedia: {names}. Name one to read it.")
        if self.excluded:
            notes.append(f"--exclude left out {format_count(self.excluded, 'file or folder', 'files or folders')}.")
        return " ".join(notes)


def find_images(folder: Path, *above: Path) -> Iterator[Path]:
    return Walk().images(folder, *above)


def report_skipped(folder: Path) -> None:
    walk = Walk()
    for _ in walk.images(folder):
        pass
    walk.report()
    for error in walk.unreadable:
        log.warning("%s", make_printable(str(error)))
