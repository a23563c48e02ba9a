"""The container of every model file: arrays and a header, with a format number and a checksum."""

import hashlib
import json
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from ddp.base.arrays import Arrays, read_arrays, write_arrays
from ddp.base.errors import BusyError, DDPError
from ddp.base.files import remove_drafts, writable_target

log = logging.getLogger(__name__)

FORMAT = 4
MAX_HEADER = 8 * 2**20


def _checksum(arrays: Arrays, header: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}".encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def read_checked(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the header of a model file of any method, once it is known to be whole."""
    if not path.is_file():
        raise DDPError(f"There is no model file {path}.")
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
    if MAX_HEADER < header_size < path.stat().st_size:
        raise DDPError(f"{path} is not a model file of ddp: its header is past the limit of {MAX_HEADER // 2**20} MiB.")
    try:
        arrays, header = read_arrays(path)
    except (SafetensorError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DDPError(f"{path} is damaged, or is not a model file: {error}") from None
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise DDPError(f"{path} is not a model file of ddp, or its header is damaged.")
    if header["format"] > FORMAT:
        raise DDPError(
            f"{path} has the newer format {header['format']}, and this ddp reads up to {FORMAT}. Upgrade ddp."
        )
    if header.get("checksum") != _checksum(arrays, {key: header[key] for key in header.keys() - {"checksum"}}):
        raise DDPError(f"{path} is damaged: its content does not match its checksum.")
    return arrays, header


def write_checked(path: Path, arrays: Arrays, header: dict[str, Any]) -> str:
    """Returns the checksum."""
    header = {"format": FORMAT} | header
    checksum = _checksum(arrays, header)
    write_arrays(path, arrays, header | {"checksum": checksum})
    return checksum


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
    target = writable_target(path)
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
