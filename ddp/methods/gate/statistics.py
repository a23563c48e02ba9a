"""Adding a task to the running sums, in three passes over its images' unprompted tokens.

Sums are float64 and their sizes depend on the number of classes, never on the number of images.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.base.arrays import Arrays
from ddp.compute.batches import TaskData, sweep
from ddp.compute.runtime import Runtime
from ddp.methods.gate.detectors import BETWEEN, SHARPNESS, Sums, image_features, patch_detectors

Tokens = Callable[[Tensor], Tensor]
"""From a batch of the task's source to unit tokens [B, N, E], the class token first."""


def as_sums(arrays: Arrays) -> Sums:
    return {name: torch.tensor(array) for name, array in arrays.items()}


@torch.no_grad()
def add_task(earlier: Arrays, task: TaskData, tokens: Tokens, width: int, runtime: Runtime) -> Arrays:
    labels, classes, size = task.labels_by_row(runtime.device), len(task.classes), 2 * width + 1
    positive_rows = np.asarray(task.rows)[(task.labels == 1).any(1)].tolist()

    def batches(rows: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        for chosen, data in sweep(task.source, rows, runtime, "statistics"):
            yield tokens(data), (labels[chosen] == 1).float()

    def zeros(*shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64)

    sums = {"images": zeros(), "patches": zeros(width), "gram": zeros(size, size)}
    sums |= {"patch_squares": zeros(width, width), "mean_squares": zeros(width, width)}
    own = {"positives": zeros(classes), "features": zeros(classes, size), "patches": zeros(classes, width)}
    for v, present in batches(task.rows):
        patches = v[:, 1:].flatten(0, 1)
        x, mean, y = (part.cpu().double() for part in (image_features(v), v[:, 1:].mean(1), present))
        sums["images"] += len(v)
        sums["patches"] += mean.sum(0)
        sums["gram"].addmm_(x.T, x)
        sums["patch_squares"] += (patches.T @ patches).cpu().double() / (v.shape[1] - 1)
        sums["mean_squares"].addmm_(mean.T, mean)
        own["positives"] += y.sum(0)
        own["features"] += y.T @ x
        own["patches"] += y.T @ mean
    for part in (*sums.values(), *own.values()):
        runtime.total(part)
    before = as_sums(earlier)
    sums = {name: value + before.get(name, 0) for name, value in sums.items()}

    def mean_weighted_patch(prototypes: Tensor, between: float, weights: Callable[[Tensor], Tensor]) -> Tensor:
        u, offset = (part.float().to(runtime.device) for part in patch_detectors(sums, prototypes, between))
        total = zeros(classes, width)
        for v, present in batches(positive_rows):
            w = weights(v[:, 1:] @ u.T - offset) * present[:, None]
            total += (w.flatten(0, 1).T @ v[:, 1:].flatten(0, 1)).cpu().double()
        return runtime.total(total) / own["positives"][:, None]

    first_guess = own.pop("patches") / own["positives"][:, None]
    own["prototypes"] = mean_weighted_patch(first_guess, 0, lambda a: F.normalize(a.relu() ** 2 + 1e-9, 1, dim=1))
    own["peaks"] = mean_weighted_patch(own["prototypes"], BETWEEN, lambda a: torch.softmax(SHARPNESS * a, 1))
    for name, value in own.items():
        sums[f"class.{name}"] = torch.cat([before[f"class.{name}"], value]) if before else value
    return {name: value.numpy() for name, value in sums.items()}
