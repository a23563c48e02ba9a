"""A method's results, kept under a digest of its own inputs.

Methods share their stages, since DVC cannot leave out the stages of one that is off. This way a change to one method
reruns no other.
"""

import shutil
from pathlib import Path

from filelock import FileLock

from ddp import extensions
from ddp.base.files import digest_inputs
from ddp.experiments import layout
from stages.launch import run_stage


def run_method(action: str, name: str, inputs: list[object], output: Path, *tasks: str) -> None:
    """Unless the results are there already. A killed run leaves its draft, from which the next goes on."""
    has_own_input = hasattr(extensions.load("methods", name), "INPUT")
    encoding = layout.read_plan("learn")["precision"] if has_own_input else layout.ENCODING
    kept = layout.RESUME / f"{name}-{digest_inputs(action, encoding, *inputs, *tasks)}"
    layout.RESUME.mkdir(exist_ok=True)
    with FileLock(kept.with_suffix(".lock")):  # experiments in parallel may want the same work
        if not kept.exists():
            print(f"{'Learning' if action == 'learn' else 'Scoring'} with the method {name}.", flush=True)
            draft = kept.with_suffix(".draft")
            draft.mkdir(exist_ok=True)
            run_stage("method", action, name, str(draft), *tasks)
            draft.rename(kept)
    shutil.copytree(kept, output / name)
