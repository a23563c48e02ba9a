"""Scoring the evaluation images with what a method knew after each task."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ddp.base.arrays import write_npz
from ddp.methods.scoring import scores_by_task
from ddp.methods.task import Scorer
from stages import layout
from stages.session import Session


def write_scores(session: Session, scorers: Mapping[str, Mapping[str, Scorer]], folder: Path) -> None:
    """From each task's scorers to a file for that task, with an array for each of them. All in one pass."""
    split = layout.read_split()
    classes = np.array(split.classes)
    seen = split.seen
    keys = [(task, array) for task in seen for array in scorers[task]]
    ordered = [scorers[task][array] for task, array in keys]
    rows = session.index.eval_rows.tolist()
    results = scores_by_task(ordered, [seen[task] for task, _ in keys], session.images, rows, session.runtime)
    scores = dict(zip(keys, results, strict=True))
    if session.runtime.leads:
        for task, count in seen.items():
            arrays = {array: scores[task, array] for array in scorers[task]}
            write_npz(folder / f"{task}.npz", classes=classes[:count], **arrays)
