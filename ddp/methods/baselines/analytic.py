"""Ridge regression on random features, with pseudo-labels and class weights, after L3A.

Its recursion is that of two running sums, so after each task it has the solution over all tasks' images.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Features
from ddp.methods.baselines.config import AnalyticConfig
from ddp.methods.task import Learned, Scorer, Task

TITLE = "Analytic"
Config = AnalyticConfig

BATCH = 1024


class Method:
    def __init__(self, config: AnalyticConfig, backbone: Backbone) -> None:
        self.config = config
        width = backbone.image.output_width
        projection = np.random.default_rng(config.seed).normal(0, config.width**-0.5, (width, config.width))
        self.projection = torch.tensor(projection, dtype=torch.float32, device=backbone.device)
        self.size = 2 * width + config.width + 1
        self._last: tuple[Features, Tensor] | None = None

    def _inputs(self, features: Features) -> Tensor:
        """x = [summary; mean patch; each random feature's largest value over the patches; 1]"""
        if self._last is None or self._last[0] is not features:  # every task's scorer asks for the same batch
            tokens = features.tokens
            peaks = (tokens.patches @ self.projection).amax(1).relu()
            parts = [tokens.summary, F.normalize(tokens.patches.mean(1), dim=-1), peaks]
            self._last = features, F.pad(torch.cat(parts, 1), (0, 1), value=1)
        return self._last[1]

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        config = self.config
        x = map_rows(self._inputs, task.images.each()[0], task.rows, [self.size], task.runtime, "analytic")
        y = (task.labels == 1).astype(np.float64)
        positives = y.sum(0)
        gram = np.zeros((self.size, self.size))
        sums = np.zeros((self.size, len(task.classes)))
        if earlier:
            y = np.concatenate([x @ earlier["weights"] > config.confidence, y], 1)
            positives = np.concatenate([earlier["positives"], positives])
            gram += earlier["gram"]
            sums = np.concatenate([earlier["sums"], sums], 1)

        # An image weighs the mean of its classes' weights, and one without any as much as an average class.
        rarity = positives**-config.balance
        rarity /= rarity.mean()
        weights = np.where(y.any(1), y @ rarity / y.sum(1).clip(min=1), 1)
        for start in range(0, len(x), BATCH):
            rows = slice(start, start + BATCH)
            weighted = x[rows].T * weights[rows]
            gram += weighted @ x[rows]
            sums += weighted @ y[rows]
        solution = np.linalg.solve(gram + config.ridge * np.eye(self.size), sums).astype(np.float32)
        return Learned({"gram": gram, "sums": sums, "positives": positives, "weights": solution})

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        weights = torch.tensor(state["weights"], device=runtime.device)
        return lambda features: self._inputs(features) @ weights - self.config.threshold
