"""Adding a task to the running sums, in three passes over its images' unprompted tokens.

Sums are float64 and their sizes depend on the number of classes, never on the number of images.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Tokens
from ddp.base.arrays import Arrays, take_prefix
from ddp.compute.batches import sweep
from ddp.methods.gate.detectors import BETWEEN, PARTNER, PEAK_SHARPNESS, Sums, as_sums, describe_images, fit_patches
from ddp.methods.task import Task


def _zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)


def _read_batches(task: Task, rows: Sequence[int]) -> Iterator[tuple[Tokens, Tensor]]:
    """The tokens, and 1 where a class is present."""
    labels = task.labels_by_row()
    for chosen, features in sweep(task.images, rows, task.runtime, "statistics"):
        yield features.tokens, (labels[chosen] == 1).float()


def start_sums(width: int) -> Sums:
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


def _sum_task(task: Task) -> tuple[Sums, Sums]:
    """The task's sums without labels, and those of each class."""
    classes = len(task.classes)
    width = task.images.encoder.tower.output_width
    sums = start_sums(width)
    size = len(sums["gram"])
    own = {"positives": _zeros(classes), "features": _zeros(classes, size), "patches": _zeros(classes, width)}
    for tokens, present in _read_batches(task, task.rows):
        x, mean, y = (part.cpu().double() for part in (describe_images(tokens), tokens.patches.mean(1), present))
        add_images(sums, x, tokens.patches)
        own["positives"] += y.sum(0)
        own["features"] += y.T @ x
        own["patches"] += y.T @ mean
    for part in (*sums.values(), *own.values()):
        task.runtime.total(part)
    return sums, own


def _sum_patches(task: Task, detectors: tuple[Tensor, Tensor], weights: Callable[[Tensor], Tensor]) -> Tensor:
    """For each class, the sum over its positives of their patches, under `weights` of its detector's answers."""
    u, offset = (part.float().to(task.runtime.device) for part in detectors)
    positive_rows = np.asarray(task.rows)[(task.labels == 1).any(1)].tolist()
    total = _zeros(*u.shape)
    for tokens, present in _read_batches(task, positive_rows):
        w = weights(tokens.patches @ u.T - offset) * present[:, None]
        total += (w.flatten(0, 1).T @ tokens.patches.flatten(0, 1)).cpu().double()
    return task.runtime.total(total)


def _add_task(earlier: Arrays, task: Task) -> Sums:
    before = as_sums(earlier)
    sums, own = _sum_task(task)
    sums = {name: value + before.get(name, 0) for name, value in sums.items()}
    positives = own["positives"][:, None]

    rough = fit_patches(sums, own.pop("patches") / positives, 0)
    own["prototypes"] = _sum_patches(task, rough, lambda a: F.normalize(a.relu() ** 2 + 1e-9, 1, 1)) / positives
    refined = fit_patches(sums, own["prototypes"], BETWEEN)
    own["peaks"] = _sum_patches(task, refined, lambda a: torch.softmax(PEAK_SHARPNESS * a, 1)) / positives

    for name, value in own.items():
        sums[f"class.{name}"] = torch.cat([before[f"class.{name}"], value]) if "class.positives" in before else value
    return sums


@torch.no_grad()
def add_statistics(earlier: Arrays, task: Task) -> Arrays:
    """On each backbone."""
    statistics: Arrays = {}
    for prefix, images in zip(("", PARTNER), task.images.each(), strict=False):
        sums = _add_task(take_prefix(prefix, earlier), replace(task, images=images))
        statistics |= {prefix + name: value.numpy() for name, value in sums.items()}
    return statistics
