"""Adding a task to the running sums, in three passes over its images' unprompted tokens.

Sums are float64 and their sizes depend on the number of classes, never on the number of images.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.tokens import Tokens
from ddp.base.arrays import Arrays
from ddp.compute.batches import sweep
from ddp.methods.gate.detectors import (
    BETWEEN,
    PEAK_SHARPNESS,
    Sums,
    as_sums,
    descriptor,
    patch_detectors,
    starting_vectors,
)
from ddp.methods.gate.pair import apart, joined
from ddp.methods.task import Learned, Task


def _zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)


def _batches(task: Task, rows: Sequence[int]) -> Iterator[tuple[Tokens, Tensor]]:
    """The tokens, and 1 where a class is present."""
    labels = task.labels_by_row()
    for chosen, features in sweep(task.images, rows, task.runtime, "statistics"):
        yield features.tokens, (labels[chosen] == 1).float()


def empty_sums(width: int) -> Sums:
    """Those without labels."""
    size = 2 * width + 1
    sums = {"images": _zeros(), "patches": _zeros(width), "gram": _zeros(size, size)}
    return sums | {"patch_squares": _zeros(width, width), "mean_squares": _zeros(width, width)}


def add_images(sums: Sums, descriptors: Tensor, patches: Tensor) -> None:
    """To the sums without labels, in place."""
    x = descriptors.cpu().double()
    mean = patches.mean(1).cpu().double()
    every = patches.flatten(0, 1)
    sums["images"] += len(x)
    sums["patches"] += mean.sum(0)
    sums["gram"].addmm_(x.T, x)
    sums["patch_squares"] += (every.T @ every).cpu().double() / patches.shape[1]
    sums["mean_squares"].addmm_(mean.T, mean)


def _first_pass(task: Task) -> tuple[Sums, Sums]:
    """The task's sums without labels, and those of each class."""
    classes = len(task.classes)
    width = task.images.encoder.tower.output_width
    sums = empty_sums(width)
    size = len(sums["gram"])
    own = {"positives": _zeros(classes), "features": _zeros(classes, size), "patches": _zeros(classes, width)}
    for tokens, present in _batches(task, task.rows):
        x, mean, y = (part.cpu().double() for part in (descriptor(tokens), tokens.patches.mean(1), present))
        add_images(sums, x, tokens.patches)
        own["positives"] += y.sum(0)
        own["features"] += y.T @ x
        own["patches"] += y.T @ mean
    for part in (*sums.values(), *own.values()):
        task.runtime.total(part)
    return sums, own


def _weighted_patches(task: Task, detectors: tuple[Tensor, Tensor], weights: Callable[[Tensor], Tensor]) -> Tensor:
    """For each class, the sum over its positives of their patches, under `weights` of its detector's answers."""
    u, offset = (part.float().to(task.runtime.device) for part in detectors)
    positive_rows = np.asarray(task.rows)[(task.labels == 1).any(1)].tolist()
    total = _zeros(*u.shape)
    for tokens, present in _batches(task, positive_rows):
        w = weights(tokens.patches @ u.T - offset) * present[:, None]
        total += (w.flatten(0, 1).T @ tokens.patches.flatten(0, 1)).cpu().double()
    return task.runtime.total(total)


def _added(earlier: Arrays, task: Task) -> Sums:
    before = as_sums(earlier)
    sums, own = _first_pass(task)
    sums = {name: value + before.get(name, 0) for name, value in sums.items()}
    positives = own["positives"][:, None]

    rough = patch_detectors(sums, own.pop("patches") / positives, 0)
    own["prototypes"] = _weighted_patches(task, rough, lambda a: F.normalize(a.relu() ** 2 + 1e-9, 1, 1)) / positives
    refined = patch_detectors(sums, own["prototypes"], BETWEEN)
    own["peaks"] = _weighted_patches(task, refined, lambda a: torch.softmax(PEAK_SHARPNESS * a, 1)) / positives

    for name, value in own.items():
        sums[f"class.{name}"] = torch.cat([before[f"class.{name}"], value]) if "class.positives" in before else value
    return sums


@dataclass(frozen=True)
class Statistics:
    """The gate's learner."""

    offers_start: bool = False

    @torch.no_grad()
    def learn(self, earlier: Arrays, task: Task) -> Learned:
        before = apart(earlier)
        views = zip(("gate", "partner"), task.images.each(), strict=False)
        sums = {name: _added(before.get(name, {}), replace(task, images=images)) for name, images in views}
        states = {name: {key: value.numpy() for key, value in part.items()} for name, part in sums.items()}
        start = starting_vectors(sums["gate"], len(task.classes)).numpy() if self.offers_start else None
        return Learned(joined(states), start=start)
