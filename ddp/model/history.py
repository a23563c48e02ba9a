"""Changing a model file: its lock, and its earlier versions, which lie in a hidden folder beside it.

Each version is a whole model file. Its name has a running number and the checksum of the version that
replaced it, so a history is never applied to another model that has taken the file's place.
"""

import logging
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ddp.base.errors import BusyError, DDPError
from ddp.base.files import remove_drafts, resolve_target, write_bytes
from ddp.model.container import read_checked

log = logging.getLogger(__name__)

STEPS = 10


def _refuse_pipelines_model(path: Path) -> None:
    for place in (path.parent.resolve() / path.name, Path(os.path.realpath(path))):
        if place.match("artifacts/model.safetensors") and (place.parents[1] / "dvc.yaml").is_file():
            raise DDPError(
                f"{path} belongs to the pipeline, and the next `dvc repro` would discard a change. Work on a copy: "
                f"cp {shlex.quote(str(path))} tagger.safetensors && chmod u+w tagger.safetensors"
            )


@contextmanager
def lock(path: Path, wait: bool = True) -> Iterator[Path]:
    """Keep other processes from writing this model file, and give its real place. A holder may take the lock again."""
    from filelock import FileLock, Timeout

    _refuse_pipelines_model(path)
    target = resolve_target(path)
    held = FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        held.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise BusyError(f"Another command is changing {path.name}.") from None
        log.info("Waiting for another run on %s to finish.", path)
        held.acquire()
    try:
        remove_drafts(target)
        yield target
    finally:
        held.release()


def _locate_folder(model: Path) -> Path:
    return model.with_name(f".{model.name}.undo")


def _list_versions(model: Path) -> list[Path]:
    return sorted(_locate_folder(model).glob("[0-9]" * 8 + "-*.safetensors"))


def replace(model: Path, save: Callable[[Path], str]) -> str:
    """`save` writes the next version and gives its checksum, which is returned. The caller holds the lock."""
    content = model.read_bytes()
    successor = save(model)
    versions = _list_versions(model)
    number = int(versions[-1].name[:8]) + 1 if versions else 1
    try:
        _locate_folder(model).mkdir(mode=0o700, exist_ok=True)
        write_bytes(_locate_folder(model) / f"{number:08}-{successor[:16]}.safetensors", content)
    except (DDPError, OSError) as error:
        log.warning("The model is saved, but this change cannot be undone: %s", error)
    for old in _list_versions(model)[:-STEPS]:
        old.unlink()
    return successor


def undo(path: Path) -> dict[str, Any]:
    """Returns the header that the file now has."""
    with lock(path) as model:
        checksum = read_checked(model)[1]["checksum"]
        versions = _list_versions(model)
        if not versions or not versions[-1].stem.endswith(checksum[:16]):
            raise DDPError(f"There is no earlier version of {path} to go back to.")
        _, header = read_checked(versions[-1])
        write_bytes(model, versions[-1].read_bytes())
        versions[-1].unlink()
    return header
