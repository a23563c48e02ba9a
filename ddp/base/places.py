"""Paths as a file that may be shared holds them: never absolute, since those give away the user's name."""

import hashlib
import os
from pathlib import Path


def digest_place(path: Path) -> str:
    """Tells two places apart, and reveals neither."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path.expanduser()))).hexdigest()[:8]


def mask_path(path: str) -> str:
    """A path within the working folder stays. Of any other, only its last name and a digest do."""
    if not Path(path).anchor and ".." not in Path(path).parts:
        return path
    place = Path(os.path.abspath(path))  # noqa: PTH100
    return f"{'home' if place == Path.home() else place.name} ({digest_place(place)})"
