"""How well classes are taught from examples, from names and from answers, beside two baselines.

python -m benchmarks.teaching DATA [--sets SET ...] [--draws N] [--choose] [KEY=VALUE ...]

DATA holds the folders subjects (cats, things, flowers and aerial), coco_slice and VOCdevkit. A key is a setting, or one
of the constants in ddp/fit/constants.py. --choose tries other values of each constant, leaving out one set at a time.
"""

import argparse
import copy
import logging
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.subjects import Subjects
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.data.dataset import UNKNOWN
from ddp.decide.metrics import Ranking
from ddp.fit.constants import Constants
from ddp.tagger.tagger import Tagger

PET_NAMES = ["Rex", "Mia", "Luna", "Max", "Bella", "Charlie", "Coco", "Milo", "Daisy", "Oscar"]
SPELLED = {"diningtable": "dining table", "pottedplant": "potted plant", "tvmonitor": "tv monitor"}
QUESTIONS = 10  # in a round
FACTORS = 0.7, 1.4  # by which --choose changes a constant
LEAST_GAIN = 0.1  # for which it keeps the change, in the mean of AP and F1 over the sets
OF_ANSWERS = Constants._fields[Constants._fields.index("slope") :]


class Row(NamedTuple):
    subjects: str
    examples: int = 0  # with any, the class has a pet's name
    rounds: int = 0  # of answers to `ask`
    backbone: str = "siglip2-b"

    @property
    def origin(self) -> str:
        return self.subjects.split("+")[0]

    def __str__(self) -> str:
        evidence = f"{self.examples} examples" if self.examples else "its name"
        answers = f" and {self.rounds * QUESTIONS} answers" if self.rounds else ""
        return f"{self.subjects}, {self.backbone}, {evidence}{answers}"


ROWS = [
    *(Row(name, 3, rounds) for name in ("cats", "cats+coco") for rounds in (0, 3)),
    Row("cats", 1),
    Row("voc", 1),
    Row("things", 3),
    *(Row(name, *evidence) for name in ("flowers", "aerial", "coco", "voc") for evidence in ((0, 0), (0, 3), (5, 0))),
    Row("aerial", 5, 3),
    Row("voc", 5, backbone="dinov2-s"),
]


def judge(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    outcome = Ranking(logits.reshape(-1, 1), labels[:, None]).above(0)
    return float(outcome.ap[0]), float(outcome.f1[0])


class Bench:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._open = cache(lambda name, backbone: Subjects(folder, name, backbone, settings))

    def open(self, row: Row) -> Subjects:
        return self._open(row.subjects, row.backbone)

    def list_cases(self, row: Row, draws: int) -> list[tuple[str, list[int]]]:
        """Each class with the rows of its examples, for each draw."""
        subjects = self.open(row)
        every = range(draws if row.examples else 1)
        return [(name, subjects.draw_examples(name, row.examples, draw)) for name in subjects.classes for draw in every]

    def teach(self, row: Row, name: str, examples: list[int], constants: Constants, lacking: bool = False) -> Tagger:
        """A person who cannot tell, as for VOC's difficult objects, takes the next question."""
        subjects = self.open(row)
        library, labels = subjects.train.library, subjects.train.labels[name]
        called = PET_NAMES[subjects.classes.index(name)] if examples else SPELLED.get(name, name)
        tagger = subjects.make_tagger()
        tagger.teacher.constants = constants
        others = library.select(np.flatnonzero(labels == 0).tolist()) if lacking else library
        tagger.teach(called, like=library.select(examples), library=others)
        for _ in range(row.rounds):
            doubtful = tagger.find_doubtful(called, library, tagger.score(library).logits[:, 0])
            asked = [own for own in doubtful if labels[own] != UNKNOWN][:QUESTIONS]
            yes, no = (library.select([own for own in asked if labels[own] == answer]) for answer in (1, 0))
            tagger.teach(called, like=yes, unlike=no, library=library)
        return tagger

    def measure(self, row: Row, constants: Constants, draws: int) -> np.ndarray:
        """AP and F1."""
        val = self.open(row).val
        taught = ((name, self.teach(row, name, examples, constants)) for name, examples in self.list_cases(row, draws))
        return np.mean([judge(tagger.score(val.library).logits, val.labels[name]) for name, tagger in taught], 0)

    def measure_lacking(self, row: Row, constants: Constants) -> np.ndarray:
        """Each class is taught with a library that lacks it. The percentage of photographs without it that it tags."""
        val = self.open(row).val
        cases = self.list_cases(row, 1)
        taught = ((name, self.teach(row, name, examples, constants, lacking=True)) for name, examples in cases)
        return np.array([100 * own.score(val.library).present[val.labels[name] == 0].mean() for name, own in taught])

    def count_losses(self, row: Row, constants: Constants) -> np.ndarray:
        """True photographs that lose their tag when the library's best true one gets a Yes, and those that had it.

        First in the library, and then outside it.
        """
        subjects = self.open(row)
        train = subjects.train
        counts = np.zeros((2, 2), int)
        for name, examples in self.list_cases(row, 1):
            tagger = self.teach(row, name, examples, constants)
            earlier = copy.copy(tagger)
            scores = tagger.score(train.library)
            is_new = (train.labels[name] == 1) & (scores.answers[:, 0] == 0)
            best = int(np.where(is_new, scores.logits[:, 0], -np.inf).argmax())
            tagger.teach(tagger.classes[0], like=train.library.select([best]), library=train.library)
            for own, split in zip(counts, (train, subjects.val), strict=True):
                before, after = (
                    each.score(split.library).present[split.labels[name] == 1] for each in (earlier, tagger)
                )
                own += (before & ~after).sum(), before.sum()
        return counts

    def measure_cosine(self, row: Row, draws: int) -> float:
        """The AP of the summary's cosine to the examples' mean summary, or to the name."""
        subjects = self.open(row)
        train, val = (split.library.photos.summaries.numpy() for split in (subjects.train, subjects.val))
        embed = subjects.make_tagger().teacher.embed_words
        aps = []
        for name, examples in self.list_cases(row, draws):
            query = train[examples].mean(0) if examples else embed(SPELLED.get(name, name))
            aps.append(judge(val @ query, subjects.val.labels[name])[0])
        return float(np.mean(aps))

    def measure_regression(self, row: Row) -> np.ndarray:
        """The AP and F1 of a logistic regression on the descriptors, given every label of the library."""
        subjects = self.open(row)
        train, val = (split.library.photos.descriptors.numpy() for split in (subjects.train, subjects.val))
        figures = []
        for name in subjects.classes:
            labels = subjects.train.labels[name]
            regression = LogisticRegression(C=100, class_weight="balanced", max_iter=1000)
            regression.fit(train[labels != UNKNOWN], labels[labels != UNKNOWN])
            figures.append(judge(regression.decision_function(val), subjects.val.labels[name]))
        return np.mean(figures, 0)


def show(figures: Iterable[float]) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures)


def report(bench: Bench, rows: Sequence[Row], constants: Constants, draws: int) -> None:
    for row in rows:
        line = f"{row}: AP / F1 {show(bench.measure(row, constants, draws))}"
        line += f"; cosine {bench.measure_cosine(row, draws):.1f}; every label {show(bench.measure_regression(row))}"
        if not row.rounds:
            tagged = bench.measure_lacking(row, constants)
            line += f"; lacking, median / mean / worst {show([np.median(tagged), tagged.mean(), tagged.max()])}%"
            line += "; one Yes loses {} of {}, and outside the library {} of {}".format(
                *bench.count_losses(row, constants).flat
            )
        print(line, flush=True)


def choose(bench: Bench, rows: Sequence[Row], start: Constants, draws: int) -> None:
    """Each constant is changed alone, on one draw. The changes that help the other sets are then made together.

    Those of the first guess are judged on the rows without answers, and the others on the rows with answers.
    """
    origins = list(dict.fromkeys(row.origin for row in rows))
    measure = cache(lambda row, constants: bench.measure(row, constants, 1).mean())

    def measure_gains(changed: Constants, with_answers: bool) -> np.ndarray:
        gains = {row: measure(row, changed) - measure(row, start) for row in rows if bool(row.rounds) == with_answers}
        return np.array([np.mean([gains[row] for row in gains if row.origin == own] or [0]) for own in origins])

    gains = {}
    print("Gains on", " / ".join(origins))
    for key, value in start._asdict().items():
        for other in (Constants.__annotations__[key](round(value * factor, 5)) for factor in FACTORS):
            gains[key, other] = measure_gains(start._replace(**{key: other}), key in OF_ANSWERS)
            print(f"{key}={other}: {show(gains[key, other])}", flush=True)
    for left_out in [*origins, "none"]:
        means = {change: gain[np.array(origins) != left_out].mean() for change, gain in gains.items()}
        changes = dict(change for change in sorted(means, key=means.__getitem__) if means[change] > LEAST_GAIN)
        print(f"Leaving out {left_out}: {changes}")
        for row in (row for row in rows if row.origin == left_out):
            print(f"{row}: AP / F1 {show(bench.measure(row, start._replace(**changes), draws))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--sets", nargs="+", choices=sorted({row.subjects for row in ROWS}))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--choose", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    settings = parse_assignments(arguments.settings)
    constants = Constants(**{key: settings.pop(key) for key in Constants._fields if key in settings})
    rows = [row for row in ROWS if not arguments.sets or row.subjects in arguments.sets]
    (choose if arguments.choose else report)(Bench(arguments.data, settings), rows, constants, arguments.draws)


if __name__ == "__main__":
    with reporting():
        main()
