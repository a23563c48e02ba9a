"""A method's way through a scenario in one process, as the stages `learn` and `methods` take it."""

import copy

from ddp.base.arrays import Arrays
from ddp.data.dataset import Dataset
from ddp.data.scenario import Split
from ddp.features.images import Images
from ddp.methods.task import Method, Scorer, build_task, keep_columns


def learn_all(
    method: Method, split: Split, data: Dataset, images: Images, at_once: bool = False
) -> tuple[dict[str, Scorer], Arrays]:
    """The scorer after each task, and the last state. `at_once` makes one task of them all."""
    runtime = images.extractor.runtime
    if at_once:
        state = method.learn({}, build_task(split.as_one(), "t1", data, images)).state
        scorer = method.scorer(state, runtime)
        return {name: keep_columns(scorer, count) for name, count in split.seen.items()}, state
    state = {}
    scorers = {}
    for name in split.tasks:
        state = method.learn(state, build_task(split, name, data, images)).state
        scorers[name] = method.scorer(copy.deepcopy(state), runtime)
    return scorers, state
