"""Finding the images in a folder."""

from collections.abc import Iterator
from pathlib import Path

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif", ".heic", ".heif"}


def entries(folder: Path) -> list[Path]:
    """A folder's content in order, without what operating systems leave there. Empty if it is no folder."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in found if not path.name.startswith(".") and path.name not in ("__MACOSX", "@eaDir"))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def find_images(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every image at any depth. Links are followed, except back into a folder above."""
    if (real := folder.resolve()) not in _above:
        for path in entries(folder):
            yield from [path] if is_image(path) else find_images(path, (*_above, real))
