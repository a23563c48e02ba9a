"""A method's way through a scenario, and its scores after each task from one pass over the images."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from ddp.base.arrays import Arrays
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.data.dataset import Dataset
from ddp.data.scenario import Split
from ddp.features.images import Images
from ddp.methods.task import Method, Scorer, add_task, task_of


def _first_columns(scorer: Scorer, count: int) -> Scorer:
    return lambda features: scorer(features)[:, :count]


def learn_all(
    method: Method, split: Split, data: Dataset, images: Images, at_once: bool = False
) -> tuple[dict[str, Scorer], Arrays]:
    """The scorer after each task, and the last state. `at_once` makes one task of them all."""
    runtime = images.extractor.runtime
    if at_once:
        state = method.learn({}, task_of(split.as_one(), "t1", data, images)).state
        scorer = method.scorer(state, runtime)
        return {name: _first_columns(scorer, count) for name, count in split.seen.items()}, state
    state = {}
    scorers = {}
    for name in split.tasks:
        state = add_task({"own": state}, task_of(split, name, data, images), {"own": method})["own"].state
        scorers[name] = method.scorer(copy.deepcopy(state), runtime)
    return scorers, state


def scores_by_task(
    scorers: Sequence[Scorer], seen: Sequence[int], images: Images, rows: Sequence[int], runtime: Runtime
) -> list[np.ndarray]:
    """From a scorer and the number of classes after each task, to arrays [rows, classes]."""
    scores = map_rows(
        lambda features: torch.cat([scorer(features) for scorer in scorers], 1),
        images,
        rows,
        [sum(seen)],
        runtime,
        "scoring",
    )
    return np.split(scores, np.cumsum(seen)[:-1], 1)
