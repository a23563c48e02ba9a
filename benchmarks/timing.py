"""Median times and peak memory of several pieces of work, measured in turns so that drift affects all alike."""

import platform
import statistics
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from ddp.backbone.layers import Linear
from ddp.compute.runtime import Runtime


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak: int  # bytes: the GPU's allocations, or else the whole process


def once(work: Callable[[], object], device: torch.device) -> Timing:
    cuda = device.type == "cuda"
    process = psutil.Process()
    stop = threading.Event()
    resident = [process.memory_info().rss]

    def watch() -> None:
        while not cuda and not stop.wait(0.02):
            resident.append(process.memory_info().rss)

    def wait() -> None:
        if device.type != "cpu":
            torch.accelerator.synchronize()

    if cuda:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    wait()
    start = time.perf_counter()
    work()
    wait()
    seconds = time.perf_counter() - start
    stop.set()
    return Timing(seconds, torch.cuda.max_memory_allocated() if cuda else max(resident))


def in_turns(
    works: Mapping[str, Callable[[], object]], device: torch.device, repeats: int, warm_up: int
) -> dict[str, Timing]:
    rounds = [{name: once(work, device) for name, work in works.items()} for _ in range(warm_up + repeats)]
    return {
        name: Timing(statistics.median(r[name].seconds for r in rounds[warm_up:]), max(r[name].peak for r in rounds))
        for name in works
    }


def matmul_rate(runtime: Runtime) -> float:
    """Operations a second of a large product on random data, by the faster of the two routes that a layer has."""
    size, count = (8192, 10) if runtime.device.type == "cuda" else (2048, 1)
    a, b = (torch.randn(size, size, device=runtime.device, dtype=runtime.dtype) for _ in range(2))
    layer = Linear(b, None, runtime.dtype)
    works = {
        "matmul": lambda: [(a @ b).shape for _ in range(count)],
        "layer": lambda: [layer(a).shape for _ in range(count)],
    }
    return 2 * size**3 * count / min(timing.seconds for timing in in_turns(works, runtime.device, 5, 1).values())


def profile(work: Callable[[], object], device: torch.device) -> str:
    """The kernels or operators that take longest."""
    cuda = device.type == "cuda"
    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CUDA if cuda else kinds.CPU]) as profiler:
        once(work, device)
    events = [
        (e.self_device_time_total if cuda else e.self_cpu_time_total, e.count, e.key) for e in profiler.key_averages()
    ]
    total = sum(event[0] for event in events)
    lines = [
        f"{spent / total:6.1%} {count:5} × {name[:90]}" for spent, count, name in sorted(events, reverse=True)[:18]
    ]
    return "\n".join([f"{total / 1000:,.1f} ms in {sum(event[1] for event in events)} calls", *lines])


def hardware(runtime: Runtime) -> str:
    info = Path("/proc/cpuinfo")
    lines = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    processor = f"{lines[0].partition(': ')[2] if lines else platform.processor()}, {psutil.cpu_count()} cores"
    device = torch.cuda.get_device_name() if runtime.device.type == "cuda" else runtime.device.type
    return f"{device} ({processor}), torch {torch.__version__}, {str(runtime.dtype).removeprefix('torch.')}"
