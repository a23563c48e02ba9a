"""Taking turns on a device that serves only one thread at a time, as torch's does on Apple's GPUs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext


class Device:
    def __init__(self, kind: str) -> None:
        self._lock = threading.RLock() if kind == "mps" else None

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._lock or nullcontext():
            yield
        if self._lock:
            time.sleep(0.001)  # or a busy thread would take the lock again before a waiting one wakes
