"""The earlier versions of a model file, in a hidden folder beside it. No torch.

Each is a whole model file. Its name has a running number and the checksum of the version that replaced it, so a
history is never applied to another model that has taken the file's place.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ddp.base.checked import lock, read_checked
from ddp.base.errors import DDPError
from ddp.base.files import write_bytes

log = logging.getLogger(__name__)

STEPS = 10


def _folder_of(model: Path) -> Path:
    return model.with_name(f".{model.name}.undo")


def _versions(model: Path) -> list[Path]:
    return sorted(_folder_of(model).glob("[0-9]" * 8 + "-*.safetensors"))


def replace(model: Path, save: Callable[[Path], str]) -> str:
    """`save` writes the next version and gives its checksum, which is returned. The caller holds the lock."""
    content = model.read_bytes()
    successor = save(model)
    versions = _versions(model)
    number = int(versions[-1].name[:8]) + 1 if versions else 1
    try:
        _folder_of(model).mkdir(mode=0o700, exist_ok=True)
        write_bytes(_folder_of(model) / f"{number:08}-{successor[:16]}.safetensors", content)
    except (DDPError, OSError) as error:
        log.warning("The model is saved, but this change cannot be undone: %s", error)
    for old in _versions(model)[:-STEPS]:
        old.unlink()
    return successor


def undo(path: Path) -> dict[str, Any]:
    """Returns the header that the file now has."""
    with lock(path) as model:
        checksum = read_checked(model)[1]["checksum"]
        versions = _versions(model)
        if not versions or not versions[-1].stem.endswith(checksum[:16]):
            raise DDPError(f"There is no earlier version of {path} to go back to.")
        _, header = read_checked(versions[-1])
        write_bytes(model, versions[-1].read_bytes())
        versions[-1].unlink()
    return header
