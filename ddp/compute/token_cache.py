"""Every image's tokens in one half-precision .npy file, written once and resumably."""

import logging
import math
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ddp.base.errors import DDPError
from ddp.base.files import write_bytes
from ddp.compute.batches import Order, Source, in_order, load
from ddp.compute.runtime import Runtime

log = logging.getLogger(__name__)

BLOCK = 64  # images that are marked as done together


@dataclass(frozen=True)
class TokenCache:
    path: Path

    def read(self, order: Order) -> Tensor:
        # Mapped anew for each batch, so that pages already read never pile up in this process's memory.
        return torch.from_numpy(np.load(self.path, mmap_mode="r")[list(order.rows)])


@torch.no_grad()
def write_cache(
    encode: Callable[[Tensor], Tensor],
    source: Source,
    shape: tuple[int, ...],
    path: Path,
    draft: Path,
    runtime: Runtime,
) -> TokenCache:
    """Encode `shape[0]` rows in the folder `draft`, going on from what it holds, then move the result to `path`."""
    tokens, done = draft / "tokens.npy", draft / "done"
    blocks, row_bytes = in_order(range(shape[0]), BLOCK), 2 * math.prod(shape[1:])
    if runtime.leads:
        _prepare(tokens, done, shape, len(blocks))
    runtime.wait()
    missing = [block for block, mark in zip(blocks, done.read_bytes(), strict=True) if not mark]
    runtime.wait()

    orders = [order for block in runtime.share(missing) for order in in_order(block.rows, runtime.batch_size)]
    offset = np.load(tokens, mmap_mode="r").offset
    with tokens.open("r+b") as file, done.open("r+b", buffering=0) as marks:
        batches = runtime.progress(load(source, orders, runtime), "encoding", len(orders), unit="batch")
        for (_, data), order in zip(batches, orders, strict=True):
            encoded = encode(data).half()
            if not encoded.isfinite().all():
                raise DDPError(
                    "This backbone's tokens overflow half precision. Set train.augment=true to skip the cache."
                )
            file.seek(offset + order.rows[0] * row_bytes)
            file.write(encoded.contiguous().cpu().numpy().data)
            block = order.rows[0] // BLOCK
            if order.rows[-1] == blocks[block].rows[-1]:
                file.flush()
                os.fsync(file.fileno())
                marks.seek(block)
                marks.write(b"\1")
    runtime.wait()
    if runtime.leads:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.move(tokens, path)
        shutil.rmtree(draft)
    runtime.wait()
    return TokenCache(path)


def _prepare(tokens: Path, done: Path, shape: tuple[int, ...], blocks: int) -> None:
    tokens.parent.mkdir(parents=True, exist_ok=True)
    marks = done.read_bytes() if done.exists() and tokens.exists() else bytes(blocks)
    size, left = 2 * math.prod(shape), marks.count(0) / blocks
    resumed = f", of which {1 - left:.0%} is already there" if left < 1 else ""
    log.info("The token cache of %s images takes %.3g GB%s.", f"{shape[0]:,}", size / 1e9, resumed)
    if (free := shutil.disk_usage(tokens.parent).free) < size * left:
        raise DDPError(
            f"The token cache needs {size * left / 1e9:.2f} GB more in {tokens.parent}, "
            f"and {free / 1e9:.2f} GB are free. Make room, or lower data.limit or backbone.image_size."
        )
    if left == 1:
        np.lib.format.open_memmap(tokens, "w+", np.float16, shape).flush()
        write_bytes(done, marks)
