"""What a stage spends before its real work: each import in a fresh interpreter.

python -m benchmarks.startup
"""

import statistics
import subprocess
import sys
import time

PROGRAMS = {
    "torch": "import torch",
    "torch, open_clip and an optimiser": "import torch, open_clip; torch.optim.Adam([torch.zeros(1)])",
    "`train`, ready to work": "import stages.train as stage; stage.Session().images",
    "`infer`, ready to work": "import stages.infer as stage; stage.Session().images",
    "`evaluate`, imported": "import stages.evaluate",
}


def seconds(program: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    for name, program in PROGRAMS.items():
        print(f"| {name} | {statistics.median(seconds(program) for _ in range(3)):.1f} |", flush=True)
