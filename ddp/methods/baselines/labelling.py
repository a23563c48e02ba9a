"""Old classes' labels for a new task's images, from the previous model's scores."""

import numpy as np


def bar_for(scores: np.ndarray, confidence: float, share: float) -> float:
    """Present above this. As in KRT, it rises until no more than `share` of the pairs of image and class pass."""
    return max(confidence, float(np.quantile(scores, 1 - share)))
