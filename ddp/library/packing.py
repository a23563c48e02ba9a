"""A library's features in the store's parts, with what every query would otherwise compute from them again."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.base.errors import DDPError
from ddp.features.parts import take_rows
from ddp.features.store import FeatureCache
from ddp.library.photos import Photos, digest_words

log = logging.getLogger(__name__)

FEWEST = 128  # photographs that are worth a part
MOST = 4096  # in one
SKETCH = 128  # values for each region
CHUNK = 64  # photographs whose sketches fit in the processor's cache as floats

Words = Callable[[], tuple[np.ndarray, np.ndarray] | None]
"""It gives the vectors of the general words and of all words, or None for a backbone without a text tower."""


def _describe_for_words(photos: Photos, general: np.ndarray, every: np.ndarray) -> tuple[Arrays, Arrays]:
    """A region's sketch is its place along the few directions in which words differ most, in 8 bits."""
    directions = torch.linalg.eigh(torch.tensor(every.T @ every)).eigenvectors[:, -SKETCH:]
    centre = photos[:FEWEST].regions.mean((0, 1))
    places = photos.project(directions) - centre @ directions
    steps = places.abs().amax((0, 1)).clamp(min=1e-6) / 127
    columns = {"totals": photos.sum_words(general).numpy(), "sketch": (places / steps).round().to(torch.int8).numpy()}
    shared = {"directions": (directions * steps).numpy(), "centre": centre.numpy()}
    return columns, shared | {"words": np.frombuffer(digest_words(general), np.uint8)}


@torch.no_grad()
def _pack_part(cache: FeatureCache, digests: Sequence[str], find_words: Words) -> None:
    stored = {digest: own for digest in cache.list_unpacked(digests) if (own := cache.get(digest)) is not None}
    if not stored:
        return
    values = np.stack(list(stored.values()))
    photos = Photos.from_values(torch.from_numpy(values))
    assert photos.scales is not None
    width = values.shape[2]
    columns = {
        "summary": values[:, 0],
        "mean": photos.descriptors[:, width:-1].numpy(),
        "scales": photos.scales.numpy(),
    }
    shared: Arrays = {}
    if words := find_words():
        more, shared = _describe_for_words(photos, *words)
        columns |= more
    cache.pack(list(stored), columns | {"values": values}, shared)


def pack_features(cache: FeatureCache, digests: Sequence[str], find_words: Words) -> None:
    """Those that have files of their own move into parts, if there are enough. Without room they stay as they are."""
    if len(digests) >= 4 * MOST:
        log.info("Packing the features of %s photographs, so that they are quick to search.", f"{len(digests):,}")
    for start in range(0, len(digests) - FEWEST + 1, MOST):
        try:
            if cache.free_bytes() < 2 * min(MOST, len(digests)) * cache.entry_bytes:
                return
            _pack_part(cache, digests[start : start + MOST], find_words)
        except (DDPError, OSError):
            return


def _take(array: np.ndarray, rows: np.ndarray) -> Tensor:
    return torch.from_numpy(take_rows(array, rows))


def read_photos(arrays: Arrays, rows: np.ndarray) -> Photos:
    summaries, means, values, scales = (_take(arrays[name], rows) for name in ("summary", "mean", "values", "scales"))
    descriptors = torch.cat([F.normalize(summaries.float()), means, torch.ones(len(rows), 1)], 1)
    words = (_take(arrays["totals"], rows), arrays["words"].tobytes()) if "totals" in arrays else (None, None)
    return Photos(descriptors, values[:, 1:], scales, *words)


def _project_summaries(arrays: Arrays, rows: np.ndarray, direction: Tensor) -> Tensor:
    chunks = (chunk.float() for chunk in _take(arrays["summary"], rows).split(CHUNK))
    return torch.cat([chunk @ direction / chunk.norm(dim=1) for chunk in chunks])


def estimate_likeness(arrays: Arrays, rows: np.ndarray, detector: dict[str, Tensor]) -> Tensor:
    """What a detector gives if a photograph's mean region stands for the one that it would find."""
    of_summary, of_mean = detector["w"][:-1].chunk(2)
    return _project_summaries(arrays, rows, of_summary) + _take(arrays["mean"], rows) @ (of_mean + detector["v"])


def estimate_shares(arrays: Arrays, rows: np.ndarray, vector: Tensor, with_regions: bool) -> Tensor:
    """Of some words, whose `vector` has their scale, in each summary plus those in its best region.

    The log odds are halved, since a sketch is rough and knows nothing of the words' own rivals.
    """
    if "totals" not in arrays:
        return torch.full((len(rows),), torch.inf)
    totals = _take(arrays["totals"], rows).log()
    of_summaries = torch.sigmoid((_project_summaries(arrays, rows, vector) - totals[:, 0]) / 2)
    if not with_regions:
        return of_summaries
    direction = vector @ torch.from_numpy(arrays["directions"])
    sketches = _take(arrays["sketch"], rows)
    floats = sketches[:CHUNK].float()  # for every chunk
    products = torch.cat([floats[: len(chunk)].copy_(chunk) @ direction for chunk in sketches.split(CHUNK)])
    best = (products - totals[:, 1:]).amax(1) + vector @ torch.from_numpy(arrays["centre"])
    return of_summaries + torch.sigmoid(best / 2)
