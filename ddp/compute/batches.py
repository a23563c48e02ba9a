"""Batches of rows: their order, loading them ahead, and passes over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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


def in_order(rows: Sequence[int], size: int) -> list[Batch]:
    return [Batch(rows[start : start + size]) for start in range(0, len(rows), size)]


def shuffled(
    rows: Sequence[int],
    size: int,
    seed: list[int],
    epochs: range,
    augment: bool,
    runtime: Runtime,
    whole_only: bool = False,
) -> Iterator[Batch]:
    """This process's share of each training batch. Batch and augmentation follow from `seed` and the epoch alone."""
    for epoch in epochs:
        random = np.random.default_rng([*seed, epoch + 1])
        order = random.permutation(rows).tolist()
        seeds = random.integers(2**32, size=len(rows)).tolist()
        for first in range(0, len(rows) - (size - 1 if whole_only else 0), size):
            batch = slice(first, first + size)
            yield Batch(runtime.share(order[batch]), runtime.share(seeds[batch]) if augment else None)


def sweep(
    images: Loader[Data], rows: Sequence[int], runtime: Runtime, label: str, batch_size: int | None = None
) -> Iterator[tuple[Tensor, Data]]:
    """One pass over this process's share of `rows`."""
    batches = runtime.share(in_order(rows, batch_size or runtime.batch_size))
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
