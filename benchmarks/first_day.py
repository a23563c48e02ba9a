"""Adopting keywords, checking classes, suggesting tags and telling absent things, on the COCO slice.

python -m benchmarks.first_day COCO_TABLE [--split train|val] [--draws N] [KEY=VALUE ...]

The split is the user's library. The constants were chosen on `train`, so the figures to report are those of `val`.
"""

import argparse
import copy
import logging
import tempfile
from pathlib import Path

import numpy as np

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.data.dataset import Dataset
from ddp.library.library import Library
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig
from ddp.sidecars.fields import SUBJECT
from ddp.sidecars.packet import Packet
from ddp.tagger.tagger import Tagger

GERMAN = {
    "person": "Mensch",
    "car": "Auto",
    "chair": "Stuhl",
    "dining table": "Esstisch",
    "cup": "Tasse",
    "bottle": "Flasche",
    "bowl": "Schüssel",
    "truck": "Lastwagen",
    "bench": "Sitzbank",
    "book": "Buch",
    "clock": "Uhr",
    "sink": "Waschbecken",
    "tv": "Fernseher",
    "couch": "Sofa",
    "dog": "Hund",
    "cat": "Katze",
    "umbrella": "Regenschirm",
    "bed": "Bett",
    "train": "Zug",
    "horse": "Pferd",
}
UNSEEN = "zum Drucken"  # on photographs chosen at random
SPELLED = {"tv": "television", "couch": "sofa", "cell phone": "phone", "dining table": "table", "sports ball": "ball"}
ABSENT = """
submarine walrus koala volcano saxophone igloo jellyfish cactus octopus windmill gorilla harp pyramid dolphin snake
microscope telescope typewriter hedgehog peacock lighthouse helicopter accordion rhinoceros frog scorpion shark bagpipes
waterfall astronaut
"""
COMMON = 40  # of COCO's classes, by their number of photographs


class Bench:
    def __init__(self, data: Dataset, tagger: Tagger) -> None:
        self.tagger = tagger.start()
        self.library = tagger.open_library(data.paths)
        row_of = {path: row for row, path in enumerate(data.paths)}
        labels = data.labels[[row_of[path] for path in self.library.paths]] == 1
        self.truth = dict(zip(data.classes, labels.T, strict=True))

    def find_tagged(self, tagger: Tagger, library: Library) -> dict[str, np.ndarray]:
        return dict(zip(tagger.classes, tagger.score(library).present.T, strict=True))

    def adopt(self, draw: int) -> str:
        """A third of each class's photographs have its German name in a sidecar. The others give the F1."""
        random = np.random.default_rng(draw)
        has = {word: self.truth[name] & (random.random(len(self.library)) < 1 / 3) for name, word in GERMAN.items()}
        has[UNSEEN] = random.random(len(self.library)) < 0.05
        with tempfile.TemporaryDirectory() as folder:
            for row, photo in enumerate(self.library.paths):
                Path(folder, f"{row:05}.jpg").symlink_to(photo.resolve())
                SUBJECT.add(packet := Packet(), [(word,) for word in has if has[word][row]])
                Path(folder, f"{row:05}.jpg.xmp").write_bytes(packet.content())
            tagger = copy.copy(self.tagger).adopt(folder)
        tagged = self.find_tagged(tagger, self.library)
        f1s = []
        for name, word in GERMAN.items():
            true, found = (own[~has[word]] for own in (self.truth[name], tagged.get(word, has[word])))
            f1s.append(200 * (true & found).sum() / (true.sum() + found.sum()))
        return (
            f"mean F1 {np.mean(f1s):.1f}, with 0 for what was left out: {[word for word in has if word not in tagged]}"
        )

    def check(self, draws: int) -> str:
        """Each class is taught by its name, and by five examples for each draw. Then one check is answered."""
        library, results = self.library, []
        start = copy.copy(self.tagger).teach("first", library=library).remove("first")  # with the library's background
        for name in GERMAN:
            truth = self.truth[name]
            for draw in range(draws + 1):
                rows = np.random.default_rng(draw).permutation(np.flatnonzero(self.truth[name]))[: 5 if draw else 0]
                called = "Rex" if draw else name
                tagger = copy.copy(start).teach(called, like=library.select(rows.tolist()), library=library)
                tagger.ask(called, library, check=True)
                asked = tagger.list_drawn(called, library)
                yes, no = (library.select([row for row in asked if truth[row] == answer]) for answer in (True, False))
                (quality,) = tagger.teach(called, like=yes, unlike=no, library=library).quality(library).itertuples()
                tagged = self.find_tagged(tagger, library)[called]
                holds = quality.low <= self.truth[name][tagged].mean() <= quality.high
                error = (quality.missed + 1) / (self.truth[name][~tagged].sum() + 1)
                results.append((holds, quality.high - quality.low, error))
        holds, widths, errors = np.array(results).T
        return (
            f"{holds.mean():.0%} of {len(holds)} intervals hold; "
            f"their width is {widths.mean():.2f}, and at most {widths.max():.2f}; "
            f"the quartiles of `missed` are {np.quantile(errors, [0.25, 0.5, 0.75]).round(1)} times the truth"
        )

    def suggest(self) -> str:
        common = sorted(self.truth, key=lambda name: -self.truth[name].sum())[:COMMON]
        tags = set(self.tagger.suggest(self.library, 100)["tag"])
        lacking = [name for name in common if SPELLED.get(name, name) not in tags]
        return f"{COMMON - len(lacking)} of the {COMMON} commonest classes are among {len(tags)}, and not: {lacking}"

    def search(self) -> str:
        def list_absent(words: list[str]) -> list[str]:
            return [text for text in words if not self.tagger.search(self.library, text, (), 1, ()).attrs["found"]]

        present = [name for name, truth in self.truth.items() if truth.sum() >= 3]
        rightly, wrongly = list_absent(ABSENT.split()), list_absent(present)
        return (
            f"called absent are {len(rightly)} of {len(ABSENT.split())} absent things, and {wrongly} of {len(present)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--split", choices=["train", "val"], default="val")
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    data = read_both_sets(arguments.table, DataConfig())[arguments.split == "val"]
    bench = Bench(data, ddp.create("siglip2-b", settings=parse_assignments(arguments.settings)))
    for draw in range(arguments.draws):
        print(f"adopt: {bench.adopt(draw)}", flush=True)
    print(f"check: {bench.check(arguments.draws)}", flush=True)
    print(f"suggest: {bench.suggest()}", flush=True)
    print(f"search: {bench.search()}")


if __name__ == "__main__":
    with reporting():
        main()
