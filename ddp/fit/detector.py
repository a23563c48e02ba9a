"""One class's detector: the gate's two, fitted to weighted examples and turned away from the counter-examples."""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.fit.background import Background
from ddp.library.photos import Photos
from ddp.methods.gate.detectors import FEW, PEAK_SHARPNESS, Detector, find_peak

FOLDS = 5
MOST_AGAINST = 10  # counter-examples; more of them share that weight


@dataclass(frozen=True)
class PositiveSums:
    """Positives of which only the gate's sums are left."""

    count: float
    descriptor: Tensor  # their mean, as are the other two
    prototype: Tensor
    peak: Tensor


@dataclass(frozen=True)
class Side:
    """The examples, or the counter-examples."""

    photos: Photos
    groups: Tensor  # of near-duplicates
    weights: Tensor  # which add up to 1 in each group

    @classmethod
    def of(cls, photos: Photos, background: Background) -> Self:
        groups = background.group(photos)
        return cls(photos, groups, 1 / groups.bincount()[groups])

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.photos[rows], self.groups[rows], self.weights[rows])


def _solve_direction(inverse: Tensor, target: Tensor, against: Tensor, weights: Tensor) -> Tensor:
    """C⁻¹·target, where C has gained each vector of `against` at unit whitened length. The target then scores 1."""
    direction = inverse @ target
    if len(against):
        whitened = against @ inverse
        products = whitened @ against.T
        products += torch.diag(products.diagonal().clamp(min=1e-12) / weights)
        direction = direction - whitened.T @ torch.linalg.solve(products, against @ direction)
    return direction / (direction @ target).clamp(min=1e-9)


@dataclass(frozen=True)
class FitInput:
    """All that a class's detector is computed from."""

    background: Background
    blend: float
    yes: Side
    no: Side
    summed: PositiveSums

    @property
    def count(self) -> float:
        """Of independent positives."""
        return float(self.yes.weights.sum()) + self.summed.count

    def _mean(self, values: Tensor, of_summed: Tensor) -> Tensor:
        return (self.yes.weights @ values + self.summed.count * of_summed) / self.count

    def find_prototypes(self) -> Tensor:
        """The part of each example that the examples have in common, [N, E]"""
        background = self.background
        photos = self.yes.photos
        rough = self._mean(photos.regions.mean(1), self.summed.prototype) - background.mean_region
        u = _solve_direction(background.for_prototypes, rough, torch.empty(0), torch.empty(0))
        answers = photos.regions @ u - background.mean_region @ u
        return photos.pool(F.normalize(answers.relu() ** 2 + 1e-9, 1, 1))

    def solve(self, prototypes: Tensor) -> Detector:
        background = self.background
        no = self.no.photos
        pushes = self.no.weights * (MOST_AGAINST / self.no.weights.sum()).clamp(max=1)

        descriptor = self._mean(self.yes.photos.descriptors, self.summed.descriptor) - background.mean_descriptor
        against = no.descriptors - background.mean_descriptor
        w = _solve_direction(background.for_descriptors, descriptor, against, pushes)
        w *= (1 - self.blend) * (1 + FEW / self.count)
        w[-1] -= w @ background.mean_descriptor  # a descriptor ends in a 1

        prototype = self._mean(prototypes, self.summed.prototype) - background.mean_region
        u = _solve_direction(background.for_regions, prototype, torch.empty(0), torch.empty(0))
        confusing = no.pool(torch.softmax(PEAK_SHARPNESS * (no.regions @ u), 1)) - background.mean_region
        u = _solve_direction(background.for_regions, prototype, confusing, pushes)
        offset = u @ background.mean_region
        level = self._mean(find_peak(self.yes.photos.regions @ u - offset), u @ self.summed.peak - offset)
        return Detector(w, u, offset, self.blend / level.clamp(min=1))

    def score_held_out(self, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """Each photograph's g by a fit without it and its near-duplicates. NaN for the only positives there are."""
        of_yes = torch.full_like(self.yes.weights, torch.nan)
        of_no = torch.full_like(self.no.weights, torch.nan)
        for fold in range(FOLDS):
            yes = self.yes.groups % FOLDS == fold
            no = self.no.groups % FOLDS == fold
            if yes.all() and not self.summed.count:
                yes = ~yes
            if yes.any() or no.any():
                detector = replace(self, yes=self.yes[~yes], no=self.no[~no]).solve(prototypes[~yes])
                of_yes[yes] = self.yes.photos[yes].detect(detector)
                of_no[no] = self.no.photos[no].detect(detector)
        return of_yes, of_no
