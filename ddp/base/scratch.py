"""A temporary folder that the next run clears away if this one is killed."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "ddp-scratch-"
LOCK = ".lock"


def _remove_abandoned() -> None:
    for lock in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{LOCK}"):
        with suppress(OSError):  # it is held, which is a Timeout, or it is another user's
            if time.time() - lock.stat().st_mtime > 1:  # its maker has had time to take it
                with FileLock(lock, blocking=False):
                    pass
                shutil.rmtree(lock.parent)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=PREFIX) as folder, FileLock(Path(folder, LOCK)):
        yield Path(folder)
