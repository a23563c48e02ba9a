"""The container of every model file: arrays and a header, with a format number and a checksum."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from ddp.backbone.local import hide_paths, restore_paths
from ddp.base.arrays import HEADER, Arrays, read_arrays, write_arrays
from ddp.base.errors import DDPError
from ddp.model.upgrade import FORMAT, Header, upgrade

MAX_HEADER = 8 * 2**20


def _compute_checksum(arrays: Arrays, header: Header) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}".encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def read_checked(path: Path) -> tuple[Arrays, Header]:
    """The arrays and the header of a model file of any method, in the present format, if the file is whole."""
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
    if header.get("checksum") != _compute_checksum(arrays, {key: header[key] for key in header.keys() - {"checksum"}}):
        raise DDPError(f"{path} is damaged: its content does not match its checksum.")
    upgrade(arrays, header)
    return arrays, restore_paths(header, path)


def read_checksum(path: Path) -> str | None:
    """As the header gives it, without reading the arrays."""
    with suppress(SafetensorError, ValueError, LookupError, TypeError), safe_open(path, "np") as file:
        return json.loads(file.metadata()[HEADER])["checksum"]
    return None


def write_checked(path: Path, arrays: Arrays, header: Header) -> str:
    """Returns the checksum."""
    header = {"format": FORMAT} | hide_paths(header, path)
    checksum = _compute_checksum(arrays, header)
    write_arrays(path, arrays, header | {"checksum": checksum})
    return checksum
