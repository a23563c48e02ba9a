"""Running a stage in one process, or under torchrun in as many as `runtime` asks for."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from ddp.base.config import RuntimeConfig
from ddp.base.errors import DDPError, reporting
from stages import layout


def launch(main: Callable[..., None]) -> None:
    with reporting():
        runtime = layout.read_config().runtime
        if runtime.processes * runtime.nodes == 1:
            main(*sys.argv[1:])
        else:
            torchrun(runtime, 0, [Path(sys.argv[0]).stem, *sys.argv[1:]])


def torchrun(runtime: RuntimeConfig, node: int, job: list[str]) -> None:
    """The first node names the stage and its arguments; the others learn them from it."""
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    options = ["--standalone", "--local-addr=127.0.0.1"]
    if runtime.nodes > 1:
        host, _, port = str(runtime.address).rpartition(":")
        options = [f"--nnodes={runtime.nodes}", f"--node-rank={node}", f"--master-addr={host}", f"--master-port={port}"]
        options.append("--rdzv-conf=timeout=86400")
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // runtime.processes)))
    try:
        run.main([*options, f"--nproc-per-node={runtime.processes}", "--module", "stages.worker", *job])
    except ChildFailedError:
        raise DDPError("A process of this stage failed; its message is above.") from None
