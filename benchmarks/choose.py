"""Choose each backbone's `gate` section on `train` → `val`, of VOC and of a sample of COCO together.

python -m benchmarks.choose VOC_FOLDER COCO_TABLE BACKBONE... [KEY=VALUE ...]

It learns VOC's B4-C2 and COCO's B0-C10 with the `fast` recipe, as `ddp learn` would. Of a grid of settings it takes
those that leave the least product of both data sets' errors, 100 − last mAP. Then it takes the centre with the best
CF1 and OF1, averaged over both.
"""

import sys
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.compute.batches import sweep
from ddp.data.dataset import Dataset
from ddp.data.images import digest_image
from ddp.data.scenario import Split, chain_tasks, split_tasks
from ddp.decide.metrics import Ranking
from ddp.decide.rules.gated import SLOPE, add_names, add_prompts
from ddp.features.images import Images
from ddp.library.extractors import open_model_extractor
from ddp.methods.gate.detectors import build_gates
from ddp.methods.task import build_task
from ddp.model.model import Model
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig, GateConfig, ScenarioConfig
from ddp.tagger.learning import add_task, build_prompts
from ddp.tagger.predictor import Predictor
from ddp.tagger.tagger import Tagger

SCENARIOS = {"VOC": ScenarioConfig(base=4, increment=2), "COCO": ScenarioConfig(base=0, increment=10)}
GRID = {
    "ridge": (1, 4),
    "blend": (0.35, 0.5, 0.65, 0.8),
    "vote": (0.05, 0.1),
    "names": (1, 1.5, 2, 2.5, 3),
    "partner": (0.3, 0.4, 0.5),
    "partner_blend": (0.65, 0.8),
}
CENTRES = np.arange(0.4, 1.1, 0.01).round(2).tolist()


@dataclass(frozen=True)
class Parts:
    """All that the gated score is made of, on the evaluation images after the last task."""

    labels: np.ndarray
    arrays: dict[Any, np.ndarray]  # the margins, the names' scores, and each gate's r and q under (gate, ridge, blend)

    def ranking(self, config: GateConfig) -> Ranking:
        """Of the score before its centre is taken off."""
        scores = {name: array for name, array in self.arrays.items() if name == "names"}
        for gate in ("gate", "partner"):
            if (gate, config.ridge, 0) in self.arrays:
                r, q = (self.arrays[gate, config.ridge, blend] for blend in (0, 1))
                blend = config.blend_of(on_partner=gate == "partner")
                scores[gate] = (1 - blend) * r + blend * q
        logits = add_prompts(self.arrays["margins"], add_names(scores, config), config)
        return Ranking(logits / SLOPE + config.centre, self.labels)


@torch.no_grad()
def _parts(model: Model, tagger: Tagger, images: Images, rows: list[int], labels: np.ndarray) -> Parts:
    predictor = Predictor(model, tagger.backbone, tagger.runtime)
    scorers: dict[Any, Any] = {name: voter for name, voter in predictor.voters.items() if name == "names"}
    scorers["margins"] = lambda features: predictor(features).margins
    for ridge, blend in product(GRID["ridge"], (0, 1)):
        for name, gate in build_gates(model.gate, GateConfig(ridge=ridge, blend=blend)).items():
            scorers[name, ridge, blend] = gate.to(tagger.runtime.device)
    batches = [
        {key: scorer(features).numpy(force=True) for key, scorer in scorers.items()}
        for _, features in sweep(images, rows, tagger.runtime, "scoring")
    ]
    return Parts(labels, {key: np.concatenate([batch[key] for batch in batches]) for key in scorers})


def validation_split(tagger: Tagger, data: Path, scenario: ScenarioConfig) -> tuple[Dataset, Dataset, Split, Images]:
    """`train` and `val`, the tasks, and the images of both in that order."""
    train, held = read_both_sets(data, DataConfig(train_split="train", eval_split="val"))
    scenario = scenario.updated({"tasks": chain_tasks(scenario, len(train.classes)), "unlabelled": "drop"})
    paths = train.paths + held.paths
    extractor = open_model_extractor(tagger.backbone, tagger.config, tagger.runtime)
    return train, held, split_tasks(scenario, train, held), Images(extractor, paths, list(map(digest_image, paths)))


def learn_scenario(tagger: Tagger, data: Path, scenario: ScenarioConfig) -> tuple[Model, Images, list[int], np.ndarray]:
    """The model after the last task, and the images, rows and labels that it is judged on."""
    train, held, split, images = validation_split(tagger, data, scenario)
    model = Model(tagger.backbone.spec, tagger.config)
    for name in split.tasks:
        model = add_task(model, build_task(split, name, train, images), build_prompts(model, tagger.backbone))
    rows = split.tasks[name].evaluate
    return model, images, [len(train) + row for row in rows], held.rows(rows).columns(model.classes).labels


def measure(tagger: Tagger, data: Path, scenario: ScenarioConfig) -> Parts:
    model, images, rows, labels = learn_scenario(tagger, data, scenario)
    return _parts(model, tagger, images, rows, labels)


def best(measured: list[Parts]) -> GateConfig:
    arrays = measured[0].arrays
    alone = ("partner", GRID["ridge"][0], 0) not in arrays
    absent = {"names": "names" not in arrays, "partner": alone, "partner_blend": alone}
    grid = {key: values for key, values in GRID.items() if not absent.get(key)}
    candidates = [GateConfig.parse(dict(zip(grid, values, strict=True))) for values in product(*grid.values())]
    config = min(candidates, key=lambda config: prod(100 - np.nanmean(parts.ranking(config).ap) for parts in measured))
    rankings = [parts.ranking(config) for parts in measured]

    def f1(centre: float) -> float:
        return sum(ranking.above(centre).metrics[name] for ranking in rankings for name in ("CF1", "OF1"))

    return config.updated({"centre": max(CENTRES, key=f1)})


def main(voc: str, coco: str, *arguments: str) -> None:
    settings = {"runtime.cache_gb": 100, "runtime.precision": "fp32"} | parse_assignments(
        text for text in arguments if "=" in text
    )
    print("| Backbone | Settings | |", *(f"{name}: mAP / CF1 / OF1 |" for name in SCENARIOS))
    for name in (text for text in arguments if "=" not in text):
        tagger = ddp.create(name, "fast", settings)
        measured = [
            measure(tagger, Path(data), scenario)
            for data, scenario in zip((voc, coco), SCENARIOS.values(), strict=True)
        ]
        for label, config in {"current": tagger.config.gate, "best": best(measured)}.items():
            values = " ".join(f"{key}={getattr(config, key)}" for key in (*GRID, "centre"))
            figures = [parts.ranking(config).above(config.centre).metrics for parts in measured]
            cells = [f"{each['mAP']:.2f} / {each['CF1']:.1f} / {each['OF1']:.1f}" for each in figures]
            print(f"| {' | '.join([name, label, values, *cells])} |", flush=True)


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
