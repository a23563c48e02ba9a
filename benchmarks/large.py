"""Large libraries and large photographs, made from small ones."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageChops

from ddp.base.files import write_bytes
from ddp.data.images import open_image
from ddp.features.catalogue import PROBE
from ddp.features.regions import quantise
from ddp.library.library import Library

NOISE = 0.3  # of a vector's length
NOISES = 2048  # different ones
SMALL = (64, 64)
IN_A_FOLDER = 1000
CAMERA = (4000, 3000)
GRAIN = 7  # grey levels on each side, which bring a JPEG to a phone's 3 MB


def camera_sized(paths: Sequence[Path], folder: Path) -> list[Path]:
    """As 12-megapixel JPEGs. Without grain they would be small files, and quick to decode."""
    grain = np.random.default_rng(0).integers(0, 2 * GRAIN + 1, CAMERA[::-1], np.uint8)
    grain_image = Image.fromarray(grain).convert("RGB")
    folder.mkdir(parents=True, exist_ok=True)
    large = [folder / f"{number:05}.jpg" for number in range(len(paths))]
    for path, target in zip(paths, large, strict=True):
        if not target.exists():
            enlarged = open_image(path).resize(CAMERA, Image.Resampling.BICUBIC)
            ImageChops.add(enlarged, grain_image, offset=-GRAIN).save(target, quality=90)
    return large


def enlarge(source: Library, folder: Path, count: int, store: Path | None = None) -> None:
    """An indexed library: small copies of the files with a number appended, and their features perturbed.

    The features go into the usual store, where `ddp cache --prune` finds them, or into the one of DDP_CACHE=`store`.
    """
    cache = source.extractor.caches[0]
    target = replace(cache, folder=store / "features" / cache.folder.name) if store else cache
    write_bytes(target.folder / PROBE, (cache.folder / PROBE).read_bytes())
    noises = torch.randn(NOISES, *cache.shape, generator=torch.Generator().manual_seed(0))
    for row, original in enumerate(source.paths):
        small = io.BytesIO()
        open_image(original).resize(SMALL).save(small, "JPEG")
        values = torch.tensor(np.array(cache.get(source.digests[row]), np.float32))
        spread = NOISE * values.square().mean(1, keepdim=True).sqrt()
        for number in range(row, count, len(source)):
            path = folder / f"{number // IN_A_FOLDER:03}" / f"{number:06}.jpg"
            if not path.exists():
                content = small.getvalue() + str(number).encode()
                changed = values + spread * noises[(number // len(source) + row) % NOISES]
                target.put(hashlib.sha256(content).hexdigest(), quantise(changed).numpy())
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
