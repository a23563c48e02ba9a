"""DPC's hard negatives."""

from collections.abc import Sequence

import numpy as np

AT_LEAST = 2


def negative_classes(logits: np.ndarray, labels: Sequence[int], top: int, random: np.random.Generator) -> list[int]:
    """From the frozen learner's logits [anchors, classes]: distinct classes, none of them an anchor's."""
    used = set(labels)
    negatives = []
    for row, label in zip(logits, labels, strict=True):
        wrong = [index for index in np.argsort(-row, kind="stable").tolist() if index != label][: top - 1]
        survivors = [index for index in wrong if index not in used]
        if len(survivors) < AT_LEAST:
            free = [index for index in range(len(row)) if index not in used and index not in survivors]
            survivors += random.permutation(free)[: AT_LEAST - len(survivors)].astype(int).tolist()
        used.update(survivors)
        negatives += survivors
    return negatives
