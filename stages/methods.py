"""Run each method that is on, beside DDP's prompts and the gate. If none is, this loads no torch.

They share one stage, since DVC spends time on every stage in every experiment, also on one that has nothing to do. Each
method's results are kept under a digest of its inputs, so that a change to one method reruns no other.
"""

import json
import shutil
from pathlib import Path

from filelock import FileLock

from ddp.base.files import digest_inputs
from stages import layout
from stages.launch import run_stage


def learn(name: str, folder: Path) -> None:
    """The folder appears only once it is whole."""
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    run_stage("method", name, str(draft))
    draft.rename(folder)


def main() -> None:
    shutil.rmtree(layout.METHODS, ignore_errors=True)
    layout.METHODS.mkdir()
    plans = json.loads(layout.plan("methods").read_bytes())
    if not plans:
        return
    inputs = digest_inputs(layout.INDEX, layout.SPLIT, layout.BACKBONE, layout.PARTNER, layout.ENCODING)
    layout.RESUME.mkdir(exist_ok=True)
    for name, plan in plans.items():
        kept = layout.RESUME / f"{name}-{digest_inputs(inputs, plan)}"
        with FileLock(kept.with_suffix(".lock")):  # experiments in parallel may want the same work
            if not kept.exists():
                print(f"Learning with the method {name}.", flush=True)
                learn(name, kept)
        if (kept / layout.STATE).exists():
            shutil.copytree(kept, layout.METHODS / name)
