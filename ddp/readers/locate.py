"""Finding the images that an annotation file names, when the tool wrote paths of its own machine."""

import logging
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from ddp.base.errors import DDPError
from ddp.readers.walk import is_file

log = logging.getLogger(__name__)

SAMPLE = 40
MOST_DROPPED = 12


def _drop_folders(count: int, name: str) -> str:
    return "/".join(name.split("/")[count:]) if count else name


def _base_name(name: str) -> str:
    return name.rpartition("/")[2]


def _as_path(name: str) -> str:
    """Label Studio gives a local file as an address."""
    _, address, file = name.partition("/local-files/?d=")
    return (unquote(file) if address else name).replace("\\", "/")


def _spell_as_on_disk(folder: Path, name: str) -> Path:
    """macOS stores accents decomposed, while spreadsheets compose them."""
    spellings = [] if name.isascii() else [folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD")]
    return next(filter(is_file, spellings), folder / name)


def locate(names: Sequence[str], folders: Sequence[Path], source: Path) -> list[Path]:
    """Each name's path, in one of `folders` and perhaps without the name's leading folders.

    If any lies where it says, all do. Otherwise all follow the one reading that finds the most. So
    a missing image is never made up for by a namesake.
    """
    names = list(map(_as_path, names))
    sample = names[:: 1 + len(names) // SAMPLE]
    depth = min(MOST_DROPPED, max((name.count("/") for name in sample), default=0))
    readings: list[Callable[[str], str]] = [partial(_drop_folders, count) for count in range(depth + 1)]
    readings += [_base_name, lambda name: _base_name(unquote(name))]

    def found(choice: tuple[Callable[[str], str], Path]) -> int:
        reading, folder = choice
        return sum(is_file(_spell_as_on_disk(folder, reading(name))) for name in sample)

    if any(found((readings[0], folder)) for folder in folders):
        del readings[1:]
    reading, folder = max(((reading, folder) for reading in readings for folder in folders), key=found)
    paths = [_spell_as_on_disk(folder, reading(name)) for name in names]
    if reading is not readings[0]:
        log.info("%s: its paths are not of this machine, so %s is taken to be %s.", source.name, names[0], paths[0])
        first_names: dict[Path, str] = {}
        for name, path in zip(names, paths, strict=True):
            if first_names.setdefault(path, name) != name:
                raise DDPError(
                    f"{source} names {first_names[path]} and {name}, and both would be {path}. Mend the paths."
                )
    return paths
