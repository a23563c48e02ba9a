"""The device, the precision and this process's place among several."""

import os
import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import PIL
import torch
import torch.distributed as dist
from threadpoolctl import threadpool_limits
from torch import Tensor
from tqdm import tqdm

import ddp
from ddp.base.errors import DDPError
from ddp.base.processors import count_processors
from ddp.sections import RuntimeConfig

T = TypeVar("T")
CPU_BUDGET = 2 * 2**30
BYTES_A_VALUE = 4 * 28  # what one block keeps for the backward pass, for each value of its input
COMPILE_FROM = 2e16  # operations: about a minute of an H100, against half a minute of compiling


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    workers: int
    memory: int  # bytes for the activations of one chunk
    compile: bool | str
    rank: int = 0
    size: int = 1
    watch: Callable[[str, int, float], None] = lambda name, step, loss: None  # is told of a training as it goes

    @classmethod
    def of(cls, config: RuntimeConfig) -> Self:
        device = _choose_device(config.device)
        cuda = device.type == "cuda"
        if cuda:
            torch.cuda.set_device(device)
        suits_bf16 = cuda and torch.cuda.is_bf16_supported(False)
        bf16 = suits_bf16 if config.precision == "auto" else config.precision == "bf16"
        cores = count_processors() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if 0 < cores < torch.get_num_threads() and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(cores)
            threadpool_limits(cores)  # NumPy's
        workers = (max(0, min(cores - 2, 14)) if cuda else 0) if config.workers == "auto" else config.workers
        memory = torch.cuda.get_device_properties(device).total_memory // 2 if cuda else CPU_BUDGET
        if config.memory_gb != "auto":
            memory = int(config.memory_gb * 2**30)
        is_distributed = dist.is_available() and dist.is_initialized()
        rank, size = (dist.get_rank(), dist.get_world_size()) if is_distributed else (0, 1)
        return cls(device, torch.bfloat16 if bf16 else torch.float32, workers, memory, config.compile, rank, size)

    @property
    def leads(self) -> bool:
        """Whether this process is the one that writes results."""
        return self.rank == 0

    @property
    def batch_size(self) -> int:
        """Images in a batch outside training."""
        return 64 if self.device.type == "cuda" else 8

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def environment(self) -> dict[str, Any]:
        """What a result was computed with."""
        device = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        return {
            "device": device,
            "machine": f"{platform.system()} {platform.machine()}",
            "precision": self.precision,
            "processes": self.size,
            "ddp": ddp.__version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            "pillow": PIL.__version__,
        }

    def to_device(self, value: Tensor) -> Tensor:
        return value.to(self.device, non_blocking=self.device.type == "cuda")

    def compiles(self, operations: float) -> bool:
        if self.compile == "auto":
            return self.device.type == "cuda" and operations / self.size >= COMPILE_FROM
        return bool(self.compile)

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part: no item is repeated to even the parts out."""
        return items[self.rank :: self.size]

    def total(self, value: Tensor) -> Tensor:
        """Sum over the processes, in place."""
        if self.size > 1:
            dist.all_reduce(value)
        return value

    def wait(self) -> None:
        self.total(torch.zeros(1))

    def progress(self, items: Iterable[T] | None, label: str, total: int | None, **options: Any) -> Any:
        return tqdm(items, label, total, disable=None if self.leads else True, leave=False, **options)


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        single = "WORLD_SIZE" not in os.environ
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() and single else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    device = torch.device(name)
    if device.type == "cuda" and device.index >= (count := torch.cuda.device_count()):
        raise DDPError(f"There is no {name}: torch sees {count} GPUs. Change runtime.device or runtime.processes.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise DDPError("runtime.device=mps, but torch sees no Apple GPU.")
    return device
