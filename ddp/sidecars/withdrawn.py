"""The tags that ddp took back from a photograph whose sidecars have no record left to say so.

They cannot be computed again, so they lie in the user's state folder, and not in the feature store.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from ddp.base.errors import DDPError
from ddp.base.files import write_bytes


class WithdrawnTags:
    """A file for each photograph, under the hash of its path."""

    def __init__(self) -> None:
        self.folder = user_state_path("ddp", appauthor=False) / "withdrawn"

    def _locate(self, photo: Path) -> Path:
        return self.folder / f"{hashlib.sha256(os.fsencode(os.path.realpath(photo))).hexdigest()}.json"

    def read(self, photo: Path) -> frozenset[str]:
        try:
            return frozenset(json.loads(self._locate(photo).read_bytes()))
        except (OSError, ValueError):
            return frozenset()

    def write(self, photo: Path, tags: set[str]) -> None:
        """A home folder that cannot be written does not stop the tagging."""
        with suppress(OSError, DDPError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            write_bytes(self._locate(photo), json.dumps(sorted(tags)).encode(), sync=False)
