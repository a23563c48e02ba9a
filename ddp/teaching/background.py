"""What photographs look like in general: the sums that ship with ddp, and the geometry that any such sums give."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays, read_arrays, write_arrays
from ddp.methods.gate.detectors import BETWEEN, as_sums, background
from ddp.methods.gate.statistics import add_images, empty_sums
from ddp.teaching.photos import Photos

GENERAL = Path(__file__).with_name("backgrounds")
# Only their upper triangles ship. G gets a ridge far above the rounding of half precision.
SYMMETRIC = {"gram": np.float16, "patch_squares": np.float32, "mean_squares": np.float32}
ALIKE = 0.8  # photographs whose whitened descriptors have a larger cosine count as one
BATCH = 256


def _file_of(spec: BackboneSpec) -> Path:
    return GENERAL / f"{spec.fingerprint[:16]}.safetensors"


def write_general(spec: BackboneSpec, sums: Arrays, source: str) -> Path:
    means = {name: array / sums["images"] for name, array in sums.items()}
    arrays = {name: means[name][np.triu_indices(len(means[name]))].astype(kind) for name, kind in SYMMETRIC.items()}
    header = {"backbone": spec.name, "images": int(sums["images"]), "source": source}
    write_arrays(_file_of(spec), arrays | {"patches": means["patches"]}, header)
    return _file_of(spec)


def general_sums(spec: BackboneSpec, images: float) -> Arrays:
    """As if they were of so many images. Empty for a backbone that has none."""
    if not (images and _file_of(spec).is_file()):
        return {}
    arrays, _ = read_arrays(_file_of(spec))
    means = {"images": np.ones(()), "patches": arrays["patches"]}
    for name in SYMMETRIC:
        size = int((2 * len(arrays[name])) ** 0.5)
        rows, columns = np.triu_indices(size)
        means[name] = np.empty((size, size))
        means[name][rows, columns] = arrays[name]
        means[name][columns, rows] = arrays[name]
    return {name: np.asarray(images * mean) for name, mean in means.items()}


def with_sums(statistics: Arrays, more: Arrays) -> Arrays:
    return statistics | {name: np.asarray(value + statistics.get(name, 0)) for name, value in more.items()}


def sums_of(photos: Photos) -> Arrays:
    sums = empty_sums(photos.regions.shape[2])
    for descriptors, regions in zip(photos.descriptors.split(BATCH), photos.regions.split(BATCH), strict=True):
        add_images(sums, descriptors, regions)
    return {name: value.numpy() for name, value in sums.items()}


def _inverse(matrix: Tensor) -> Tensor:
    return torch.linalg.inv(matrix).float()


class Background:
    """The means and the inverse covariances, computed once for any number of fits."""

    def __init__(self, statistics: Arrays, ridge: float) -> None:
        sums = as_sums(statistics)
        gram = sums["gram"]
        mean_region, covariance = background(sums, 0)
        self.mean_region = mean_region.float()
        self.mean_descriptor = (gram[-1] / sums["images"]).float()
        self.for_prototypes = _inverse(covariance)
        self.for_regions = _inverse(background(sums, BETWEEN)[1])
        self.for_descriptors = _inverse(gram + ridge * torch.eye(len(gram), dtype=gram.dtype))

    def likeness(self, photos: Photos) -> Tensor:
        """The cosines between whitened descriptors, [N, N]"""
        centred = photos.descriptors - self.mean_descriptor
        products = centred @ self.for_descriptors @ centred.T
        lengths = products.diagonal().clamp(min=1e-12).sqrt()
        return products / lengths.outer(lengths)

    def groups(self, photos: Photos) -> Tensor:
        """A number for each photograph, from 0 upwards, which near-duplicates share."""
        alike = (self.likeness(photos) > ALIKE).numpy()
        groups = np.arange(len(photos))
        for row in range(1, len(photos)):
            if alike[row, :row].any():
                groups[row] = groups[alike[row].argmax()]
        return torch.tensor(groups).unique(return_inverse=True)[1]

    def distinct(self, photos: Photos, crowd: float = math.inf) -> Tensor:
        """Whether each is no near-duplicate of one before it, or else seems to be one of more than `crowd`."""
        alike = self.likeness(photos) > ALIKE
        return ~alike.tril(-1).any(1) | (alike.sum(1) > crowd)
