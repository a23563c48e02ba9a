"""Named arrays in one file: safetensors with a JSON header, or npz."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from ddp.base.files import write_bytes

Arrays = dict[str, np.ndarray]
Array = TypeVar("Array")  # or a tensor
HEADER = "ddp"  # one key, since safetensors orders several at random and equal content must give equal bytes


def take_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Those whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def add_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], header: Any = None) -> None:
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    write_bytes(path, save(contiguous, {HEADER: json.dumps(header)}))


def read_arrays(path: Path) -> tuple[Arrays, Any]:
    with safe_open(path, "np") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return arrays, json.loads((file.metadata() or {}).get(HEADER, "null"))


def write_npz(path: Path, **arrays: np.ndarray) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    write_bytes(path, content.getvalue())
