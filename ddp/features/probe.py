"""Telling whether the present code computes the features that the store holds, by encoding one known picture."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ddp.backbone.spec import BackboneSpec
from ddp.backbone.towers import Tokens
from ddp.compute.runtime import Runtime
from ddp.data.images import open_image, squash
from ddp.features.catalogue import find_folder
from ddp.features.encoder import Encoder
from ddp.features.regions import cluster_patches
from ddp.features.store import FeatureCache
from ddp.features.tiles import merge_views, place_tiles

# A large JPEG that lies on its side, a transparent PNG, a floating-point TIFF, and a JPEG with a colour profile.
PROBES = Path(__file__).with_name("probes")
FILES = ("sideways.jpg", "transparent.png", "deep.tif", "profiled.jpg")


def read_probe(size: int) -> np.ndarray:
    """A strip of each file, read as any photograph is, so that a change in decoding shows too."""
    pixels = np.empty((size, size, 3), np.uint8)
    for name, rows in zip(FILES, np.array_split(np.arange(size), len(FILES)), strict=True):
        pixels[rows] = np.asarray(squash(open_image(PROBES / name), size))[rows]
    return pixels


def describe_encoding(encoder: Encoder, spec: BackboneSpec) -> dict[str, Any]:
    """All that decides an image's features, on any machine. A backbone's name does not."""
    backbone = spec.model_dump(mode="json", exclude={"name", "text", "tokenizer"}, exclude_defaults=True)
    clustered = {name: count for name, count in (("regions", encoder.regions), ("tiles", encoder.tiles)) if count}
    return {"backbone": backbone, "depth": encoder.depth, "final": encoder.final} | clustered


def _probe_regions(width: int, tiles: int) -> np.ndarray:
    """Clustering turns rounding into jumps, so its code is tried on fixed patches and on the CPU."""
    patches = np.random.RandomState(0).normal(size=(1 + tiles, 65, width)).astype(np.float32)
    views = F.normalize(torch.from_numpy(patches), dim=-1)
    probe = F.normalize(cluster_patches(Tokens(views[:1], (8, 8)), 8)[0].float(), dim=-1)
    if tiles:
        boxes = torch.from_numpy(place_tiles(4, 3, 1, tiles))
        probe = torch.cat([probe, merge_views(Tokens(views[None], (8, 8)), boxes[None]).every[0]])
    return probe.half().numpy()


@torch.no_grad()
def open_cache(
    encoder: Encoder, spec: BackboneSpec, runtime: Runtime, most: float, reserve: float, quick: bool = False
) -> FeatureCache:
    """Quick features lie apart from exact ones. The probe is exact for both, being what they stay close to."""
    pixels = torch.from_numpy(read_probe(encoder.tower.size))[None]
    probe = replace(encoder, regions=None, tiles=0).encode(pixels.to(runtime.device))[0].numpy(force=True)
    if encoder.regions:
        probe = np.concatenate([probe, _probe_regions(probe.shape[1], encoder.tiles)])
    exactness = {"precision": runtime.precision} | ({"quick": True} if quick else {})
    folder = find_folder(describe_encoding(encoder, spec) | exactness, probe, spec.name)
    return FeatureCache(folder, encoder.shape, encoder.stored_type, most, reserve)
