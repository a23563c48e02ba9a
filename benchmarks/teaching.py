"""How well classes are taught from few photographs, from names and from answers.

python -m benchmarks.teaching DATA [--rows ROW ...] [--draws N] [KEY=VALUE ...]

The training split is the library, and gives the examples and the answers. The evaluation split gives the figures.
A class counts if the library has 25 photographs of it, and the evaluation split one.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.data.dataset import UNKNOWN, Dataset
from ddp.decide.metrics import Ranking
from ddp.library.library import Library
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
        self.library: Callable[[str], Library] = cache(lambda name: ddp.index(self.train.paths, name, self.settings))

    def model(self, backbone: str, settings: dict[str, Any] | None = None) -> Tagger:
        return ddp.create(backbone, settings=self.settings | (settings or {}))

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

    def taught(self, backbone: str, examples: int, draw: int, with_library: bool = True) -> Tagger:
        """No class's score depends on another, so one model stands for a model of each."""
        model = self.model(backbone)
        for name in self.classes:
            library = self.library(backbone) if with_library else None
            model.teach(name, like=self.examples(name, examples, draw), library=library)
        return model

    def asked(self, draw: int) -> Tagger:
        """A person who cannot tell, as for VOC's difficult objects, takes the next question."""
        model = self.taught("siglip2-b", 0, draw)
        library = self.library("siglip2-b")
        for name in self.classes:
            label_of = dict(zip(map(str, self.train.paths), self.labels(name), strict=True))
            for _ in range(3):
                questions = model.ask(name, library, top=50)["image"]
                asked = [image for image in questions if label_of[image] != UNKNOWN][:10]
                like = [image for image in asked if label_of[image]]
                model.teach(name, like=like, unlike=[image for image in asked if image not in like], library=library)
        return model

    def learned(self, names: Sequence[str], count: int, draw: int, settings: dict[str, Any] | None = None) -> Tagger:
        """As from a folder for each class: a photograph has only the label for which it was drawn."""
        with tempfile.TemporaryDirectory() as folder, (table := Path(folder, "labels.csv")).open("w") as file:
            rows = [(path, name) for name in names for path in self.examples(name, count, draw)]
            csv.writer(file).writerows([("image", "labels"), *rows])
            file.flush()
            return self.model("dinov2-s", settings).learn(table)

    def pairs(self, draw: int) -> Figures:
        return mean(self.figures(self.learned(pair, ENOUGH, draw)) for pair in PAIRS)

    def absent(self, backbone: str, examples: int, draw: int) -> Figures:
        """Each class is taught with a library that lacks it, and tried on photographs that lack it too."""
        model = self.model(backbone)
        for name in self.classes:
            others: Dataset = self.train.rows(np.flatnonzero(self.labels(name) == 0))
            model.teach(name, like=self.examples(name, examples, draw), library=others.paths)
        lacks = self.test.columns(model.classes).labels == 0
        shares = 100 * ((self.logits(model) > 0) & lacks).sum(0) / lacks.sum(0)
        return {"tagged": float(shares.mean()), "median class": float(np.median(shares)), "worst": float(shares.max())}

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


ROWS: dict[str, Callable[[Bench, int], Figures]] = {
    "pairs": Bench.pairs,
    "examples": lambda bench, draw: bench.figures(bench.taught("dinov2-s", 5, draw)),
    "name": lambda bench, draw: bench.figures(bench.taught("siglip2-b", 0, draw)),
    "name-and-examples": lambda bench, draw: bench.figures(bench.taught("siglip2-b", 5, draw)),
    "answers": lambda bench, draw: bench.figures(bench.asked(draw)),
    "name-no-library": lambda bench, draw: bench.figures(bench.taught("siglip2-b", 0, draw, with_library=False)),
    "absent-name": lambda bench, draw: bench.absent("siglip2-b", 0, draw),
    "absent-examples": lambda bench, draw: bench.absent("dinov2-s", 5, draw),
    "single": Bench.single,
}
NOTHING_DRAWN = {"name", "answers", "name-no-library", "absent-name"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS)[:5])
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    bench = Bench(arguments.data, parse_assignments(arguments.settings))
    print(f"{len(bench.classes)} classes, a library of {len(bench.train):,}, and {len(bench.test):,} to evaluate")
    for row in arguments.rows:
        draws = [ROWS[row](bench, draw) for draw in range(1 if row in NOTHING_DRAWN else arguments.draws)]
        spreads = {key: np.ptp([figures[key] for figures in draws]) / 2 for key in draws[0]}
        cells = [f"{key} {value:.2f} ± {spreads[key]:.2f}" for key, value in mean(draws).items()]
        print(f"{row}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    with reporting():
        main()
