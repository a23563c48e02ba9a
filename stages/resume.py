"""Work that is kept outside DVC's outputs, so that it outlives a failure or a rerun of its stage."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ddp.data.images import file_digest
from stages import layout

if TYPE_CHECKING:
    from ddp.compute.runtime import Runtime


def digest_inputs(*inputs: object) -> str:
    """Files and folders count by their content."""
    parts = []
    for item in inputs:
        if isinstance(item, Path):
            parts += [file_digest(file) for file in sorted([item, *item.rglob("*")]) if file.is_file()]
        else:
            parts.append(repr(item))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextmanager
def resumable(runtime: "Runtime", *inputs: object) -> Iterator[Path]:
    """A folder that only a run with the same `inputs` and precision finds."""
    folder = layout.RESUME / digest_inputs(runtime.precision, *inputs)
    if not runtime.leads:
        yield folder
        return
    layout.RESUME.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # experiments in parallel may want the same work
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
