"""How well a first `learn` does from a few photographs of each class, with no library.

python -m benchmarks.lessons DATA [--rows ROW ...] [--draws N] [KEY=VALUE ...]

The training split gives the examples, and the evaluation split the figures.
A class counts if the first has 25 photographs of it, and the second one.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.decide.metrics import Ranking
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig
from ddp.tagger.tagger import Tagger

ENOUGH = 25
PAIRS = [("cat", "dog"), ("bicycle", "boat"), ("bird", "horse"), ("bus", "train"), ("car", "chair")]
Figures = dict[str, float]


class Bench:
    def __init__(self, data: Path, settings: dict[str, Any]) -> None:
        selection = {key.removeprefix("data."): value for key, value in settings.items() if key.startswith("data.")}
        self.settings = {key: value for key, value in settings.items() if not key.startswith("data.")}
        self.train, self.test = read_both_sets(data, DataConfig.parse(selection))
        enough = (self.train.positives >= ENOUGH) & (self.test.positives > 0)
        self.classes = [name for name, counts in zip(self.train.classes, enough, strict=True) if counts]

    def labels(self, name: str) -> np.ndarray:
        return self.train.labels[:, self.train.classes.index(name)]

    def drawn(self, name: str, count: int, draw: int) -> np.ndarray:
        random = np.random.default_rng([draw, self.train.classes.index(name)])
        return random.choice(np.flatnonzero(self.labels(name) == 1), count, replace=False)

    def examples(self, name: str, count: int, draw: int) -> list[Path]:
        return self.train.rows(self.drawn(name, count, draw)).paths

    def logits(self, model: Tagger) -> np.ndarray:
        return np.concatenate([batch.logits for batch in model.predictor.stream(self.test.paths)])

    def figures(self, model: Tagger) -> Figures:
        logits = self.logits(model)
        labels = self.test.columns(model.classes).labels
        outcome = Ranking(logits, labels).above(0)
        figures = {"mAP": float(np.mean(outcome.ap)), "F1": float(np.mean(outcome.f1))}
        if len(model.classes) == 2:
            figures["others tagged"] = 100 * float((logits[(labels == 0).all(1)] > 0).any(1).mean())
        return figures

    def learned(self, names: Sequence[str], count: int, draw: int, settings: dict[str, Any] | None = None) -> Tagger:
        """As from a folder for each class: a photograph has only the label for which it was drawn."""
        with tempfile.TemporaryDirectory() as folder, (table := Path(folder, "labels.csv")).open("w") as file:
            rows = [(path, name) for name in names for path in self.examples(name, count, draw)]
            csv.writer(file).writerows([("image", "labels"), *rows])
            file.flush()
            return ddp.create("dinov2-s", settings=self.settings | (settings or {})).learn(table)

    def pairs(self, draw: int) -> Figures:
        return mean(self.figures(self.learned(pair, ENOUGH, draw)) for pair in PAIRS)

    def single(self, draw: int) -> Figures:
        """Accuracy from 30 images a class, with the general background and without."""
        figures = {}
        for title, settings in (("accuracy", {}), ("without the background", {"teaching.background": 0})):
            model = self.learned(self.classes, 30, draw, settings)
            true = self.test.columns(model.classes).labels.argmax(1)
            figures[title] = 100 * float((self.logits(model).argmax(1) == true).mean())
        return figures


def mean(results: Iterable[Figures]) -> Figures:
    every = list(results)
    return {key: float(np.mean([figures[key] for figures in every])) for key in every[0]}


ROWS: dict[str, Callable[[Bench, int], Figures]] = {"pairs": Bench.pairs, "single": Bench.single}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=["pairs"])
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    bench = Bench(arguments.data, parse_assignments(arguments.settings))
    print(f"{len(bench.classes)} classes, {len(bench.train):,} to draw from, and {len(bench.test):,} to evaluate")
    for row in arguments.rows:
        draws = [ROWS[row](bench, draw) for draw in range(arguments.draws)]
        spreads = {key: np.ptp([figures[key] for figures in draws]) / 2 for key in draws[0]}
        cells = [f"{key} {value:.2f} ± {spreads[key]:.2f}" for key, value in mean(draws).items()]
        print(f"{row}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    with reporting():
        main()
