"""Unfinished work, kept outside DVC's outputs so that it outlives a failure."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from stages import layout


@contextmanager
def resumable(*inputs: object, leads: bool = True) -> Iterator[Path]:
    """A folder that only a run with the same `inputs` finds. Files count by content, and folders by their code."""
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, Path):
            for file in sorted(item.glob("*.py")) if item.is_dir() else [item]:
                digest.update(file.read_bytes())
        else:
            digest.update(repr(item).encode())
    folder = layout.RESUME / digest.hexdigest()[:16]
    if not leads:
        yield folder
        return
    layout.RESUME.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # experiments in parallel may want the same work
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
