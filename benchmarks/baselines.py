"""Choose each baseline's settings on `train` → `val`, of VOC and of a sample of COCO together.

python -m benchmarks.baselines VOC_FOLDER COCO_TABLE BACKBONE [METHOD...] [KEY=VALUE ...]

As for the gate, it learns VOC's B4-C2 and COCO's B0-C10, and seeks the least product of both errors, 100 − last mAP.
From the present settings it moves one at a time along its ladder, for as long as that helps, until no move does.
Then it takes the threshold with the best CF1 and OF1. The features are held in memory, so give backbone.regions=32.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

import ddp
from benchmarks.choose import SCENARIOS, validation_split
from benchmarks.scenario import learn_all
from ddp import extensions
from ddp.base.errors import reporting
from ddp.base.settings import Settings, parse_assignments
from ddp.compute.batches import Batch, map_rows, sweep
from ddp.compute.runtime import Runtime
from ddp.config import Baselines
from ddp.decide.metrics import Ranking
from ddp.features.encoder import Features
from ddp.features.images import Images
from ddp.methods.baselines.config import TrainedConfig
from ddp.sections import ScenarioConfig
from ddp.tagger.tagger import Tagger

LADDERS: dict[str, tuple[float, ...]] = {
    "absent": (0, 0.003, 0.01, 0.03, 0.1, 0.3, 1),
    "lr": (3e-5, 6e-5, 1.25e-4, 2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2),
    "confidence": (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9),
    "weight": (0.03, 0.1, 0.3, 1, 3, 10, 30),
    "temperature": (1, 2, 4),
    "batch": (2, 4, 8, 16, 32),
    "epochs": (1, 2, 3, 6, 12),
    "ridge": (0.1, 0.3, 1, 3, 10, 30, 100),
    "balance": (0, 0.25, 0.5, 1),
    "width": (256, 512, 1024, 2048),
}
THRESHOLDS = [0.001, 0.003, 0.01, 0.02, *np.arange(0.05, 0.96, 0.05).round(2).tolist(), 0.98, 0.99]
GAIN = 0.003  # of the product of the errors, below which a move is noise


@dataclass(frozen=True, kw_only=True)
class HeldImages(Images):
    values: Tensor

    def load(self, batches: Iterable[Batch], runtime: Runtime) -> Iterator[tuple[Tensor, Features]]:
        for batch in batches:
            rows = runtime.to_device(torch.tensor(batch.rows))
            yield rows, Features(self.encoder, self.values.index_select(0, rows))


class Trial:
    def __init__(self, tagger: Tagger, data: Path, scenario: ScenarioConfig) -> None:
        self.tagger = tagger
        self.train, held, self.split, images = validation_split(tagger, data, scenario)
        everything = sweep(images, range(len(images.paths)), tagger.runtime, "reading")
        values = torch.cat([features.values for _, features in everything])
        self.images = HeldImages(images.extractor, images.paths, values=values)
        rows = self.split.as_one().tasks["t1"].evaluate
        self.rows = [len(self.train) + row for row in rows]
        self.labels = held.rows(rows).columns(self.split.classes).labels

    def ranking(self, name: str, config: Settings) -> Ranking:
        module = extensions.load("methods", name)
        method = module.Method(config, self.tagger.backbone)
        scorers, _ = learn_all(method, self.split, self.train, self.images, getattr(module, "ALL_AT_ONCE", False))
        *_, last = scorers.values()
        shape = [len(self.split.classes)]
        return Ranking(map_rows(last, self.images, self.rows, shape, self.tagger.runtime, "scoring"), self.labels)


def tuned(name: str, config: Any, trials: list[Trial]) -> tuple[Any, list[dict[str, float]]]:
    """The settings, and their figures on each data set."""

    @cache
    def rankings(config: Any) -> list[Ranking]:
        found = [trial.ranking(name, config) for trial in trials]
        print(name, config, *(f"{np.nanmean(ranking.ap):.2f}" for ranking in found), file=sys.stderr)
        return found

    def error(config: Any) -> float:
        return math.prod(100 - np.nanmean(ranking.ap) for ranking in rankings(config))

    start = None
    while config != start:
        start = config
        for key in (key for key in LADDERS if hasattr(config, key)):
            value = getattr(config, key)
            lower = [other for other in reversed(LADDERS[key]) if other < value]
            for steps in (lower, [other for other in LADDERS[key] if other > value]):
                for other in steps:
                    if error(config.updated({key: other})) > (1 - GAIN) * error(config):
                        break
                    config = config.updated({key: other})
                if getattr(config, key) != value:
                    break

    def figures(threshold: float) -> list[dict[str, float]]:
        scale = logit if isinstance(config, TrainedConfig) else float
        return [ranking.above(scale(threshold) - scale(config.threshold)).metrics for ranking in rankings(config)]

    threshold = max(THRESHOLDS, key=lambda threshold: sum(own["CF1"] + own["OF1"] for own in figures(threshold)))
    return config.updated({"threshold": threshold}), figures(threshold)


def main(voc: str, coco: str, backbone: str, *arguments: str) -> None:
    settings = {"runtime.cache_gb": 100, "runtime.precision": "fp32"} | parse_assignments(
        text for text in arguments if "=" in text
    )
    tagger = ddp.create(backbone, "fast", settings)
    usable = [name for name in Baselines.model_fields if name != "zero_shot" or tagger.backbone.spec.text]
    trials = [Trial(tagger, Path(data), own) for data, own in zip((voc, coco), SCENARIOS.values(), strict=True)]
    print("| Method | Settings |", *(f"{name}: mAP / CF1 / OF1 |" for name in SCENARIOS))
    for name in [text for text in arguments if "=" not in text] or usable:
        config, figures = tuned(name, tagger.config.section("methods", name), trials)
        values = " ".join(f"{key}={value}" for key, value in config if key not in ("enabled", "seed"))
        cells = [f"{own['mAP']:.1f} / {own['CF1']:.1f} / {own['OF1']:.1f}" for own in figures]
        print(f"| {' | '.join([name, values, *cells])} |", flush=True)


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
