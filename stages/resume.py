"""Unfinished work, kept outside DVC's outputs so that it outlives a failure."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ddp.compute.runtime import Runtime
from ddp.data.images import file_digest
from stages import layout


def _key(inputs: tuple[object, ...]) -> str:
    """Files and folders count by their content."""
    parts = []
    for item in inputs:
        if isinstance(item, Path):
            parts += [file_digest(file) for file in sorted([item, *item.rglob("*")]) if file.is_file()]
        else:
            parts.append(repr(item))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextmanager
def resumable(runtime: Runtime, *inputs: object) -> Iterator[Path]:
    """A folder that only a run with the same `inputs` and precision finds."""
    folder = layout.RESUME / _key((runtime.precision, *inputs))
    if not runtime.leads:
        yield folder
        return
    layout.RESUME.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # experiments in parallel may want the same work
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
