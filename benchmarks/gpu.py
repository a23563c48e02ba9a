"""All that is to be checked and measured on a GPU, in one run of at most ten minutes. It needs no network and no DVC.

python -m benchmarks.gpu [FOLDER] [runtime.KEY=VALUE ...]

Each step's output is printed, and also kept in FOLDER. Without a GPU the same steps run small, which only tries them.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

SECONDS = 570  # for all steps
SPEED = ("-m", "benchmarks.speed", "--repeats=3")
# Each with the share of the time that is its own. What it leaves goes to the next.
STEPS = {
    "tests": (0.25, ("-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_gpu.py")),
    "kernel": (0.1, (*SPEED, "--only=attention", "--repeats=9")),
    "files": (0.35, (*SPEED, "--only=files", "--repeats=1")),
    "profile": (0.3, (*SPEED, "--only=scoring,step", "--profile")),
}


def run_step(arguments: list[str], seconds: float) -> tuple[bool, str]:
    """Whether it succeeded in time, and what it had printed."""
    command = [sys.executable, "-u", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as step:
        try:
            output = step.communicate(timeout=seconds)[0]
            return step.returncode == 0, output
        except subprocess.TimeoutExpired:
            os.killpg(step.pid, signal.SIGKILL)
            return False, f"{step.communicate()[0]}\nStopped after {seconds:.0f} s."


def main(*arguments: str) -> None:
    settings = [own for own in arguments if "=" in own]
    folders = [Path(own) for own in arguments if "=" not in own]
    deadline = time.monotonic()
    failed = []
    for name, (share, command) in STEPS.items():
        deadline += share * SECONDS
        started = time.monotonic()
        is_done, output = run_step([*command, *(settings if name != "tests" else [])], deadline - started)
        print(f"## {name}, {time.monotonic() - started:.0f} s\n\n{output}", flush=True)
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.txt").write_text(output)
        if not is_done:
            failed.append(name)
    if failed:
        raise SystemExit(f"Failed, or out of time: {', '.join(failed)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
