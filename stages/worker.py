"""One of the processes that torchrun starts for a stage."""

import importlib
import json
import logging
import os
from datetime import timedelta

import torch
import torch.distributed as dist


def share_job(own: tuple[str, ...]) -> list[str]:
    """The first node's: its working folder, its DVC root, the stage and the stage's arguments."""
    job = json.dumps([os.getcwd(), os.environ.get("DVC_ROOT", "."), *own])  # noqa: PTH109
    message = torch.tensor(list(job.encode().ljust(16384)), dtype=torch.uint8)
    dist.broadcast(message, 0)
    return json.loads(bytes(message.tolist()))


def main(*job: str) -> None:
    nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=timedelta(hours=6))
    if dist.get_rank():
        logging.getLogger("ddp").setLevel(logging.ERROR)
    folder, os.environ["DVC_ROOT"], stage, *arguments = share_job(job)
    os.chdir(folder)
    importlib.import_module(f"stages.{stage}").main(*arguments)
    dist.destroy_process_group()
