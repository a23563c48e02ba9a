"""Running a stage in one process, or under torchrun in as many as `runtime` asks for."""

import os
import signal
import subprocess
import sys
from importlib import import_module

from ddp.base.errors import DDPError
from ddp.base.processors import count_processors
from ddp.experiments import layout
from ddp.sections import RuntimeConfig

DISTRIBUTED = ("encode", "statistics", "train", "infer", "gate", "method")


def run_stage(name: str, *arguments: str) -> None:
    runtime = layout.read_section("runtime", RuntimeConfig) if name in DISTRIBUTED else RuntimeConfig()
    if runtime.processes * runtime.nodes == 1:
        import_module(f"stages.{name}").main(*arguments)
    elif not run_torchrun(runtime, 0, [name, *arguments]):
        raise DDPError("A process of this stage failed; its message is above.")


def run_torchrun(runtime: RuntimeConfig, node: int, job: list[str]) -> bool:
    """Whether it succeeded. The first node names the stage and its arguments; the others learn them from it."""
    options = ["--standalone", "--local-addr=127.0.0.1"]
    if runtime.nodes > 1:
        host, _, port = str(runtime.address).rpartition(":")
        options = [f"--nnodes={runtime.nodes}", f"--node-rank={node}", f"--master-addr={host}", f"--master-port={port}"]
    options += [f"--nproc-per-node={runtime.processes}", "--module", "stages", "worker", *job]
    threads = {"OMP_NUM_THREADS": str(max(1, count_processors() // runtime.processes))}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    child = subprocess.Popen([sys.executable, "-m", "stages.torchrun", *options], env=threads | dict(os.environ))
    try:
        return child.wait() == 0
    finally:
        child.terminate()
        try:
            child.wait(5)
        except subprocess.TimeoutExpired:  # while it waits for other nodes, torchrun hears no signal
            child.kill()
