"""Which sidecars a photograph has. Each program has names of its own for them."""

import os
import re
from collections import defaultdict
from pathlib import Path

from ddp.data.raw import is_raw
from ddp.readers.walk import SUFFIXES, list_entries

DUPLICATE = re.compile(r"(.+)_\d{2,4}(\.[^.]+)\.xmp", re.IGNORECASE)  # darktable's second version of name.jpg


def find_beside(path: Path) -> Path | None:
    """PATH.xmp, if there is one."""
    candidates = (path.with_name(path.name + suffix) for suffix in (".xmp", ".XMP"))
    return next(filter(os.path.lexists, candidates), None)


class Folder:
    """Listed once for all its photographs."""

    def __init__(self, path: Path) -> None:
        files = list_entries(path)
        names = {file.name for file in files}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._duplicates: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._by_stem[file.stem].append(file)
            if (match := DUPLICATE.fullmatch(file.name)) and file.stem not in names:
                self._duplicates[match[1] + match[2]].append(file)

    def find_versions(self, photo: Path) -> list[Path]:
        """name.jpg.xmp, and those of darktable's duplicates."""
        return [*filter(None, [find_beside(photo)]), *self._duplicates.get(photo.name, [])]

    def find_shared(self, photo: Path) -> Path | None:
        """name.xmp, as Lightroom writes it. digiKam, Immich and darktable take it for every file of that name."""
        stem = photo.with_suffix("")
        return None if os.path.isfile(stem) else find_beside(stem)  # noqa: PTH113

    def leads(self, photo: Path) -> bool:
        """Whether it decides the tags of name.xmp and of its RAW files. A JPEG comes first, and a RAW file last."""
        namesakes = [file for file in self._by_stem.get(photo.stem, []) if file.suffix.lower() in SUFFIXES]
        return photo == min(namesakes, key=lambda file: (is_raw(file), file.suffix.lower()[:3] != ".jp"), default=photo)

    def find_raws(self, photo: Path) -> list[Path]:
        """Those of its name, which may include itself."""
        return list(filter(is_raw, self._by_stem.get(photo.stem, [])))
