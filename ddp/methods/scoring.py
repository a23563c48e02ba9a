"""A method's scores after each task, from one pass over the images."""

from collections.abc import Sequence

import numpy as np
import torch

from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.features.images import Images
from ddp.methods.task import Scorer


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
