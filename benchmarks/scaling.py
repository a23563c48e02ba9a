"""`ddp learn` and `ddp predict` on N and on 10 N generated images: whole-process time and peak memory.

python -m benchmarks.scaling [N] [KEY=VALUE ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ddp.readers.demo import Scenes, generate

COLD = "runtime.cache_gb=0"  # so that `predict` finds nothing in the store


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and gigabytes resident."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "ddp", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"ddp {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def main(count: str = "200", *settings: str) -> None:
    print("| Command | Images | Seconds | Peak GB |\n|---|--:|--:|--:|")
    for images in (int(count), 10 * int(count)):
        with tempfile.TemporaryDirectory() as folder:
            table = generate(Scenes(train=images, test=1), Path(folder))
            model = Path(folder, "model")
            os.environ["DDP_CACHE"] = str(Path(folder, ".cache"))
            for command in (["learn", model, table, COLD, *settings], ["predict", model, folder, "-S", COLD]):
                seconds, memory = measure(*command)  # type: ignore[arg-type]
                print(f"| `{command[0]}` | {images:,} | {seconds:.1f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
