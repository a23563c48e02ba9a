"""Batches of rows: their order, loading them ahead, and passes over them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime

Data = TypeVar("Data")
Loaded = TypeVar("Loaded", covariant=True)


class Batch(NamedTuple):
    """With a seed for each row, its images are augmented, and alike in whichever process."""

    rows: Sequence[int]
    seeds: Sequence[int] | None = None


class Loader(Protocol[Loaded]):
    def load(self, batches: Iterable[Batch], runtime: Runtime) -> Iterator[tuple[Tensor, Loaded]]:
        """The rows and the data of each batch, on the device."""


class _Reader(Dataset, Generic[Data]):
    def __init__(self, read: Callable[[Batch], Data]) -> None:
        self.read = read

    def __getitem__(self, batch: Batch) -> tuple[Tensor, Data] | DDPError:
        try:
            return torch.tensor(batch.rows, dtype=torch.long), self.read(batch)
        except DDPError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback


def read_ahead(
    read: Callable[[Batch], Data], batches: Iterable[Batch], runtime: Runtime
) -> Iterator[tuple[Tensor, Data]]:
    """Each batch's rows, on the device, and what `read` gives for it, perhaps in a worker process."""
    options: dict[str, Any] = {"num_workers": runtime.workers, "pin_memory": runtime.device.type == "cuda"}
    for result in DataLoader(_Reader(read), None, sampler=batches, generator=torch.Generator(), **options):
        if isinstance(result, DDPError):
            raise result
        rows, data = result
        yield runtime.to_device(rows), data


def count_batches(images: int, batch_size: int, drop_last: bool) -> int:
    """Images that fill no batch still make one."""
    return max(1, images // batch_size) if drop_last else math.ceil(images / batch_size)


@dataclass(frozen=True)
class Epochs(Generic[Data]):
    """The batches of a training. Their rows and augmentation follow from `seed` and the epoch alone."""

    images: Loader[Data]
    rows: Sequence[int]
    count: int
    batch_size: int
    seed: list[int]
    augment: bool = False
    drop_last: bool = False

    @property
    def steps(self) -> int:
        return count_batches(len(self.rows), self.batch_size, self.drop_last)

    def shuffle(self, first_step: int, runtime: Runtime) -> Iterator[Batch]:
        """This process's share of each batch, from this step on. Steps are counted from 0 over all epochs."""
        for epoch in range(first_step // self.steps, self.count):
            random = np.random.default_rng([*self.seed, epoch + 1])
            order = random.permutation(self.rows).tolist()
            seeds = random.integers(2**32, size=len(self.rows)).tolist()
            for step in range(max(0, first_step - epoch * self.steps), self.steps):
                batch = slice(step * self.batch_size, (step + 1) * self.batch_size)
                yield Batch(runtime.share(order[batch]), runtime.share(seeds[batch]) if self.augment else None)


def sweep(
    images: Loader[Data], rows: Sequence[int], runtime: Runtime, label: str, batch_size: int | None = None
) -> Iterator[tuple[Tensor, Data]]:
    """One pass over this process's share of `rows`."""
    size = batch_size or runtime.batch_size
    batches = runtime.share([Batch(rows[start : start + size]) for start in range(0, len(rows), size)])
    return iter(runtime.progress(images.load(batches, runtime), label, len(batches), unit="batch"))


@torch.no_grad()
def map_rows(
    function: Callable[[Data], Tensor],
    images: Loader[Data],
    rows: Sequence[int],
    shape: Sequence[int],
    runtime: Runtime,
    label: str,
) -> np.ndarray:
    """`function` of every row, [rows, *shape], computed by all processes together."""
    results = torch.zeros(len(rows), *shape, device=runtime.device)
    starts = runtime.share(range(0, len(rows), runtime.batch_size))
    for (chosen, data), start in zip(sweep(images, rows, runtime, label), starts, strict=True):
        results[start : start + len(chosen)] = function(data)
    return runtime.total(results).cpu().numpy()
