"""What photographs look like in general: the sums that ship with ddp, and the geometry that any such sums give."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays, add_prefix, read_arrays
from ddp.library.photos import Photos
from ddp.methods.gate.detectors import PARTNER, as_sums, compute_background
from ddp.methods.gate.statistics import add_images, start_sums
from ddp.model.model import Model

GENERAL = Path(__file__).with_name("backgrounds")
# Only their upper triangles ship. G gets a ridge far above the rounding of half precision.
SYMMETRIC = {"gram": np.float16, "patch_squares": np.float32, "mean_squares": np.float32}
ALIKE = 0.8  # photographs whose whitened descriptors have a larger cosine count as one
BATCH = 256


def locate_general(spec: BackboneSpec) -> Path:
    return GENERAL / f"{spec.fingerprint[:16]}.safetensors"


def read_general_sums(spec: BackboneSpec, images: float) -> Arrays:
    """As if they were of so many images. Empty for a backbone that has none."""
    if not (images and locate_general(spec).is_file()):
        return {}
    arrays, _ = read_arrays(locate_general(spec))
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


def with_general_background(model: Model) -> Model:
    """Where the model has little of its own, and one ships for each of its backbones."""
    if not (model.config.gate.enabled and model.has_little_background):
        return model
    weight = model.config.teaching.background
    main, *partner = sums = [read_general_sums(spec, weight) for spec in model.backbones]
    if not all(sums):
        return model
    more = main | (add_prefix(PARTNER, partner[0]) if partner else {})
    return replace(model, gate=with_sums(model.gate, more), general=weight)


def sum_photos(photos: Photos) -> Arrays:
    sums = start_sums(photos.regions.shape[2])
    for descriptors, regions in zip(photos.descriptors.split(BATCH), photos.regions.split(BATCH), strict=True):
        add_images(sums, descriptors, regions)
    return {name: value.numpy() for name, value in sums.items()}


def _whiten(covariance: Tensor, ridge: float, shrinkage: float) -> Tensor:
    """Its inverse, scaled to give a vector a squared length of 1 on average."""
    inverse = torch.linalg.inv(covariance + (ridge + shrinkage * covariance.trace()) * torch.eye(len(covariance)))
    return (inverse / (inverse * covariance).sum().clamp(min=1e-6)).float()


class Background:
    """The means and the inverse covariances, computed once for any number of fits."""

    def __init__(self, statistics: Arrays, ridge: float, shrinkage: float) -> None:
        sums = as_sums(statistics)
        shrinkage /= float(sums["images"])  # few photographs give a rough covariance
        mean = sums["gram"][-1] / sums["images"]  # a descriptor ends in a 1
        self.mean_descriptor = mean.float()
        self.for_descriptors = _whiten(sums["gram"] / sums["images"] - mean.outer(mean), ridge, shrinkage)
        mean, covariance = compute_background(sums, between=0)
        self.mean_region = mean.float()
        self.for_regions = _whiten(covariance, 0, shrinkage)

    def find_alike(self, photos: Photos) -> Tensor:
        """Whether two photographs are near-duplicates, [N, N]"""
        centred = photos.descriptors - self.mean_descriptor
        products = centred @ self.for_descriptors @ centred.T
        lengths = products.diagonal().sqrt()
        return products >= ALIKE * lengths.outer(lengths)

    def find_distinct(self, photos: Photos, crowd: float = math.inf) -> Tensor:
        """Whether each is no near-duplicate of one before it, or else seems to be one of more than `crowd`."""
        alike = self.find_alike(photos)
        return ~alike.tril(-1).any(1) | (alike.sum(1) > crowd)
