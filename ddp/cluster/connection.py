"""Joining a Ray cluster or starting one on this machine, and sharing out what it has."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ddp.base.errors import DDPError
from ddp.base.processors import count_processors
from ddp.features.store import locate_store

log = logging.getLogger(__name__)

RETRIES = 3  # of work whose worker is lost
WORKER_BYTES = 2e9  # that a worker with a model takes
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_BACKEND_LOG_LEVEL": "fatal"}


def _start_locally(options: dict[str, Any]) -> None:
    """It listens on loopback alone, and serves only those who have this run's token.

    Ray's dashboard process is not started. Even with its usage reports off, it would ask clouds' metadata addresses.
    """
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    with patch("ray._private.node.Node.start_api_server"):
        ray.init("local", num_cpus=count_processors(), include_dashboard=False, _node_ip_address="127.0.0.1", **options)


def _log_notice(notice: dict[str, Any], ignore_prefix: bool) -> None:
    """Ray would print it, as when a worker is lost, into the table on standard output. No option stops that."""
    log.warning("Ray says: %s", " ".join(notice["lines"]))


@contextmanager
def connect(address: str) -> Iterator[None]:
    if not find_spec("ray"):
        raise DDPError("--ray needs the extra `ray`, which is: pip install 'ray[data]'")
    os.environ |= QUIET
    options = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        _start_locally(options)
    import ray

    try:
        if address != "local":
            ray.init(address, **options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise DDPError(f"Cannot join a Ray cluster at {address!r}: {error}") from None
    try:
        with patch("ray._private.worker.print_to_stdstream", _log_notice):
            yield
    except ray.exceptions.RayError as error:
        raise DDPError(f"Ray gave up. The same command goes on from what is done. Its reason:\n{error}") from None
    finally:
        ray.shutdown()


@dataclass(frozen=True)
class Surroundings:
    """The command's working folder and store, for its workers."""

    folder: Path = field(default_factory=Path.cwd)
    cache: Path = field(default_factory=lambda: locate_store().parent)

    def enter(self) -> None:
        os.environ["DDP_CACHE"] = str(self.cache)
        try:
            os.chdir(self.folder)
        except OSError:
            raise DDPError(f"A worker does not see {self.folder}. All machines must share the files.") from None


def plan_workers(device: str, most: int) -> tuple[int, dict[str, Any]]:
    """How many, and Ray's options for each: a GPU where the cluster has any, and an even share of the cores."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if not nodes:
        raise DDPError("The Ray cluster has no machine with a core to work on.")
    with_gpus = [node for node in nodes if node.get("GPU")] if device != "cpu" else []
    if with_gpus:
        cores = max(1, min(int(node["CPU"] // node["GPU"]) for node in with_gpus))
        return min(most, int(sum(node["GPU"] for node in with_gpus))), {"num_cpus": cores, "num_gpus": 1}
    for_memory = max(-int(-node["CPU"] // max(1, node["memory"] // WORKER_BYTES)) for node in nodes)
    for_few = min(int(sum(node["CPU"] for node in nodes) // most), *(int(node["CPU"]) for node in nodes))
    cores = max(for_memory, for_few)
    return min(most, int(sum(node["CPU"] // cores for node in nodes))), {"num_cpus": cores}
