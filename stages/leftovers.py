"""Removing the outputs of stages that a pipeline no longer has. DVC's cache keeps them."""

import shutil
from pathlib import Path


def remove_others(wanted: set[Path]) -> None:
    """In every folder that holds one of `wanted`, remove all else."""
    for folder in {path.parent for path in wanted}:
        for path in set(folder.glob("*")) - wanted:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
