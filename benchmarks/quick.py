"""What quick features cost in accuracy, on `train` → `val`, against `runtime.precision=fp32`.

python -m benchmarks.quick DATA BACKBONE... [--limit N] [--large N]
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ddp
from benchmarks.large import camera_sized
from ddp.base.errors import reporting
from ddp.data.dataset import Dataset
from ddp.decide.metrics import Ranking
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig

QUICK: dict[str, Any] = {"runtime.cache_gb": 100}
EXACT = QUICK | {"runtime.precision": "fp32"}
HEADINGS = ("Backbone", "Photographs", "Learned", "Scored", "mAP", "CF1", "Scores move: 99%, all", "Tags that change")


def logits_of(model: Path, settings: dict[str, Any], paths: Sequence[Path], classes: list[str]) -> np.ndarray:
    tagger = ddp.load(model, settings)
    logits = np.concatenate([batch.logits for batch in tagger.predictor.stream(paths, answers=False)])
    return logits[:, [tagger.classes.index(name) for name in classes]]


def print_row(labels: Sequence[str], logits: np.ndarray, exact: np.ndarray, held: Dataset) -> None:
    metrics = Ranking(logits, held.labels[: len(logits)]).above(0).metrics
    moved = np.abs(np.tanh(logits / 2) - np.tanh(exact / 2)) / 2  # of the scores, which are sigmoids
    changed = ((logits > 0) != (exact > 0)).sum() / (exact > 0).sum()
    figures = [f"{metrics['mAP']:.2f}", f"{metrics['CF1']:.1f}", f"{np.quantile(moved, 0.99):.3f}, {moved.max():.3f}"]
    print("|", " | ".join([*labels, *figures, f"{changed:.1%}"]), "|", flush=True)


def compare(backbone: str, data: Path, config: DataConfig, held: Dataset, large: list[Path], folder: Path) -> None:
    lesson = {"data.train_split": config.train_split, "data.limit": config.limit}
    models = {"exact": folder / "exact", "quick": folder / "quick"}
    for model, settings in zip(models.values(), (EXACT, QUICK), strict=True):
        ddp.create(backbone, settings=settings).learn(data, settings=lesson).save(model)
    for photographs, paths in {f"{len(held):,}": held.paths, f"{len(large):,} enlarged": large}.items():
        if not paths:
            continue
        exact = logits_of(models["exact"], EXACT, paths, held.classes)
        print_row([backbone, photographs, "exact", "exact"], exact, exact, held)
        for learned, model in models.items():
            print_row(
                [backbone, photographs, learned, "quick"], logits_of(model, QUICK, paths, held.classes), exact, held
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("backbones", nargs="+")
    parser.add_argument("--limit", type=int, help="as data.limit")
    parser.add_argument("--large", type=int, default=0, help="photographs that are also scored at 12 megapixels")
    arguments = parser.parse_args()
    config = DataConfig(train_split="train", eval_split="val", limit=arguments.limit)
    _, held = read_both_sets(arguments.data, config)
    print("|", " | ".join(HEADINGS), "|")
    with tempfile.TemporaryDirectory() as scratch:
        large = camera_sized(held.paths[: arguments.large], Path(scratch))
        for backbone in arguments.backbones:
            compare(backbone, arguments.data, config, held, large, Path(scratch))


if __name__ == "__main__":
    with reporting():
        main()
