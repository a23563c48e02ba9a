"""Batches of images or of cached tokens, loaded ahead and moved to the device."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.data.images import open_image, squash

Transform = Callable[[Image.Image, int], Image.Image]
"""From an image and a side to a square of that side. Its randomness comes from torch's default generator."""


class Order(NamedTuple):
    """A batch to load. With a seed for each row, its images are augmented, and alike in whichever process."""

    rows: Sequence[int]
    seeds: Sequence[int] | None = None


class Source(Protocol):
    def read(self, order: Order) -> Tensor: ...


@dataclass(frozen=True)
class Pixels:
    """Images as uint8 [B, size, size, 3]."""

    paths: Sequence[Path]
    size: int
    augment: Transform = squash
    plain: Transform = squash

    def read(self, order: Order) -> Tensor:
        batch = np.empty((len(order.rows), self.size, self.size, 3), np.uint8)
        for index, row in enumerate(order.rows):
            image = open_image(self.paths[row])
            if order.seeds is None:
                batch[index] = np.asarray(self.plain(image, self.size))
            else:
                with torch.random.fork_rng([]):
                    torch.default_generator.manual_seed(order.seeds[index])
                    batch[index] = np.asarray(self.augment(image, self.size))
        return torch.from_numpy(batch)


@dataclass(frozen=True)
class TaskData:
    classes: list[str]
    source: Source
    rows: Sequence[int]  # the task's images in `source`
    labels: np.ndarray  # [rows, classes]

    def labels_by_row(self, device: torch.device) -> Tensor:
        table = np.zeros((max(self.rows) + 1, len(self.classes)), np.int8)
        table[list(self.rows)] = self.labels
        return torch.from_numpy(table).to(device)


class _Reader(Dataset):
    def __init__(self, source: Source) -> None:
        self.source = source

    def __getitem__(self, order: Order) -> tuple[Tensor, Tensor] | DDPError:
        try:
            return torch.tensor(order.rows, dtype=torch.long), self.source.read(order)
        except DDPError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback


def load(source: Source, orders: Iterable[Order], runtime: Runtime) -> Iterator[tuple[Tensor, Tensor]]:
    """The rows and the data of each batch."""
    options: dict[str, Any] = {"num_workers": runtime.workers, "pin_memory": runtime.device.type == "cuda"}
    for batch in DataLoader(_Reader(source), None, sampler=orders, generator=torch.Generator(), **options):
        if isinstance(batch, DDPError):
            raise batch
        rows, data = (part.to(runtime.device, non_blocking=options["pin_memory"]) for part in batch)
        yield rows, data


def in_order(rows: Sequence[int], size: int) -> list[Order]:
    return [Order(rows[start : start + size]) for start in range(0, len(rows), size)]


def shuffled(
    rows: Sequence[int],
    size: int,
    seed: list[int],
    epochs: range,
    augment: bool,
    runtime: Runtime,
    whole_only: bool = False,
) -> Iterator[Order]:
    """This process's share of each training batch. Order and augmentation follow from `seed` and the epoch alone."""
    for epoch in epochs:
        random = np.random.default_rng([*seed, epoch + 1])
        order, seeds = random.permutation(rows).tolist(), random.integers(2**32, size=len(rows)).tolist()
        for first in range(0, len(rows) - (size - 1 if whole_only else 0), size):
            batch = slice(first, first + size)
            yield Order(runtime.share(order[batch]), runtime.share(seeds[batch]) if augment else None)


def sweep(source: Source, rows: Sequence[int], runtime: Runtime, label: str) -> Iterator[tuple[Tensor, Tensor]]:
    """One pass over this process's share of `rows`."""
    orders = runtime.share(in_order(rows, runtime.batch_size))
    return iter(runtime.progress(load(source, orders, runtime), label, len(orders), unit="batch"))


@torch.no_grad()
def map_rows(
    function: Callable[[Tensor], Tensor],
    source: Source,
    rows: Sequence[int],
    shape: Sequence[int],
    runtime: Runtime,
    label: str,
) -> np.ndarray:
    """`function` of every row, [rows, *shape], computed by all processes together."""
    results = torch.zeros(len(rows), *shape, device=runtime.device)
    starts = runtime.share(range(0, len(rows), runtime.batch_size))
    for (_, data), start in zip(sweep(source, rows, runtime, label), starts, strict=True):
        results[start : start + len(data)] = function(data)
    return runtime.total(results).cpu().numpy()
