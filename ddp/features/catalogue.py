"""Which encodings the feature store holds: finding the right one, listing them and pruning. No torch."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.errors import DDPError
from ddp.features.parts import DAY, Part, Parts
from ddp.features.store import DRAFTS, ENTRIES, FeatureCache, locate_notes, locate_store

PROBE = "probe.safetensors"
FOLDERS = "[0-9a-f]" * 16 + "-" + "[0-9a-f]" * 8  # the encoding, and the generation of the code
# How far another machine's rounding may move the probe's features, relative to their size.
TOLERANCE = {"fp32": 3e-4, "bf16": 3e-2}
UNUSED_DAYS = 30
NOTE_DAYS = 365


def _read_probe(folder: Path) -> tuple[np.ndarray | None, dict[str, Any]]:
    try:
        arrays, header = read_arrays(folder / PROBE)
    except (OSError, SafetensorError, ValueError):
        return None, {}
    return arrays["probe"], header


def find_folder(encoding: dict[str, Any], probe: np.ndarray, backbone_name: str) -> Path:
    """The folder of this encoding whose probe the present code reproduces, or else the name for a new one."""
    key = hashlib.sha256(json.dumps(encoding, sort_keys=True).encode()).hexdigest()[:16]
    values = probe.astype(np.float64)
    tolerance = TOLERANCE[encoding["precision"]] * np.linalg.norm(values)
    for folder in sorted(locate_store().glob(f"{key}-*")):
        stored, _ = _read_probe(folder)
        if stored is not None and stored.shape == values.shape and np.linalg.norm(stored - values) <= tolerance:
            return folder
    folder = locate_store() / f"{key}-{hashlib.sha256(probe.tobytes()).hexdigest()[:8]}"
    with suppress(DDPError, OSError):  # a store that cannot be written says so when features are put into it
        write_arrays(folder / PROBE, {"probe": probe}, encoding | {"name": backbone_name})
    return folder


@dataclass(frozen=True)
class CacheSummary:
    folder: Path
    description: str
    images: int
    size: int
    last_used: float


def _list_files(folder: Path, pattern: str) -> Iterator[tuple[Path, int, float]]:
    """With each file's size and time. Another process may be removing them."""
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):
            status = path.stat()
            yield path, status.st_size, status.st_mtime


def _list_folders() -> list[Path]:
    return list(locate_store().glob(FOLDERS))


def _describe(folder: Path) -> str:
    encoding = _read_probe(folder)[1]
    if not encoding:
        return "unknown"
    blocks = "final tokens" if encoding["final"] else f"after block {encoding['depth']}"
    if "regions" in encoding:
        blocks = f"{encoding['regions']} regions" + (", with tiles" if "tiles" in encoding else "")
    precision = encoding["precision"] + (", quick" if "quick" in encoding else "")
    return f"{encoding['name']}, {encoding['backbone']['image_size']} pixels, {blocks}, {precision}"


def _read_last_uses(part: Part) -> np.ndarray:
    """Of each row: the end of its day, or the time of the note if that is earlier."""
    noted = max((written for _, _, written in _list_files(part.note.parent, part.note.name)), default=time.time())
    arrays = part.read()
    return np.minimum((part.read_days(len(arrays["digest"]) if arrays else 0) + 1.0) * DAY, noted)


def _prune_part(folder: Path, part: Part, oldest: float) -> None:
    """If some of its rows go, the others get files of their own, until their library is next indexed."""
    is_used = _read_last_uses(part) >= oldest
    if is_used.all() or not (arrays := part.read()):
        return
    cache = FeatureCache(folder, arrays["values"].shape[1:], arrays["values"].dtype.str)
    if all(cache.put(arrays["digest"][row].tobytes().hex(), arrays["values"][row]) for row in np.flatnonzero(is_used)):
        del arrays
        part.remove()


def list_caches() -> list[CacheSummary]:
    """The latest used first."""
    found = []
    for folder in _list_folders():
        times = [used for _, _, used in _list_files(folder, ENTRIES)]
        times += [used for part in Parts(folder).list_parts() for used in _read_last_uses(part).tolist()]
        size = sum(size for _, size, _ in _list_files(folder, "*/*"))
        last_used = max(times, default=folder.stat().st_mtime)
        found.append(CacheSummary(folder, _describe(folder), len(times), size, last_used))
    return sorted(found, key=lambda cache: -cache.last_used)


def prune(days: float = UNUSED_DAYS) -> None:
    """Remove the features that nothing has used for so long, and what killed runs left behind."""
    now = time.time()
    for folder in _list_folders():
        for pattern, seconds in ((ENTRIES, days * DAY), (DRAFTS, 60)):
            for path, _, used in _list_files(folder, pattern):
                if now - used > seconds:
                    path.unlink(missing_ok=True)
        for part in Parts(folder).list_parts():
            _prune_part(folder, part, now - days * DAY)
        if not any(folder.glob("??/*")) and not any(folder.glob("*/*.arrow")) and not any(folder.glob(DRAFTS)):
            shutil.rmtree(folder)
    for path, _, written in _list_files(locate_notes(), "*.safetensors"):
        if now - written > NOTE_DAYS * DAY:
            path.unlink(missing_ok=True)


def clear() -> None:
    """Only the store's own folders go, wherever DDP_CACHE points."""
    for folder in _list_folders():
        shutil.rmtree(folder)
    shutil.rmtree(locate_notes(), ignore_errors=True)
