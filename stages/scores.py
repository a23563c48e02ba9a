"""Scoring the evaluation images with what a method knew after each task."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

import numpy as np

from ddp.base.arrays import write_npz
from ddp.methods.scoring import scores_by_task
from ddp.methods.task import Scorer
from stages import layout
from stages.session import Session


def write_scores(session: Session, scorers: Mapping[str, Scorer], folder: Path) -> None:
    """A file for each task, all from one pass."""
    tasks = layout.read_split().tasks
    classes = np.array([name for task in tasks.values() for name in task.classes])
    seen = list(accumulate(len(task.classes) for task in tasks.values()))
    rows = session.index.eval_rows.tolist()
    scores = scores_by_task([scorers[name] for name in tasks], seen, session.images, rows, session.runtime)
    if session.runtime.leads:
        for name, count, part in zip(tasks, seen, scores, strict=True):
            write_npz(folder / f"{name}.npz", classes=classes[:count], scores=part)
