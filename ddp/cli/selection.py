"""Which rows `predict` gives, and in what order."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

import numpy as np

from ddp.data.dataset import find_class
from ddp.model.policy import Row, Scores


class Selection:
    def __init__(
        self,
        available: Sequence[str],
        wanted: Sequence[str] | None,
        top: int | None,
        single: bool,
        threshold: float | None,
        everything: bool,
    ) -> None:
        self.classes = [find_class(name, available) for name in wanted] if wanted else list(available)
        self.ranked = bool(wanted or top)  # the best photographs come first
        self.top = top or math.inf  # rows for each class
        self.single = single
        self.threshold = threshold
        self.everything = everything
        self.images = 0  # so far
        self.empty = 0  # those of them with none of the classes present

    def rows(self, decided: Iterable[Scores]) -> Iterator[list[Row]]:
        """A list for each batch or, if they are ranked, one at the end."""
        if self.ranked:
            yield self._best(decided)
        else:
            yield from (list(batch.rows(self.everything)) for batch in decided)

    def decide(self, batch: Scores) -> Scores:
        batch = batch.single(self.threshold) if self.single else batch
        self.images += len(batch.images)
        self.empty += int((~batch.present[:, np.isin(batch.classes, self.classes)].any(1)).sum())
        return batch

    def _best(self, batches: Iterable[Scores]) -> list[Row]:
        best: dict[str, list[tuple[float, int, Row]]] = {name: [] for name in self.classes}
        earlier_first = count(0, -1)
        for batch in batches:
            for name, heap in best.items():
                column = batch.classes.index(name)
                images = np.flatnonzero(batch.present[:, column] | self.everything)
                for image, row in zip(images, batch.take_rows(images, np.full_like(images, column)), strict=True):
                    heapq.heappush(heap, (batch.logits[image, column], next(earlier_first), row))
                    if len(heap) > self.top:
                        heapq.heappop(heap)
        return [row for _, _, row in sorted(chain(*best.values()), reverse=True)]
