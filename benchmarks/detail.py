"""What tiles gain on photographs at their own size, and what they cost, beside cheaper ways to see more.

python -m benchmarks.detail TABLE [--ways WAY ...] [--cost] [KEY=VALUE ...]

TABLE has COCO's classes, with the splits `train` and `val`. "person" is left out. --cost times indexing instead.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.data.dataset import Dataset
from ddp.decide.metrics import Ranking
from ddp.decide.rules.gated import add_names, add_prompts
from ddp.features.tiles import TILES
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig
from ddp.tagger.tagger import Tagger

WAYS: dict[str, dict[str, Any]] = {
    "usual": {},
    "patches": {"backbone.regions": None},
    "larger": {"backbone.image_size": 320, "backbone.regions": 64},
    "two-tiles": {"backbone.tiles": True},
    "tiles": {"backbone.tiles": True},
}
# The table has no boxes, so a class counts as small by what its things usually are in a photograph.
SMALL = (
    "apple, backpack, banana, baseball bat, baseball glove, bird, book, bottle, bowl, carrot, cell phone, clock, cup, "
    "fork, frisbee, hair drier, handbag, knife, mouse, orange, remote, scissors, skis, spoon, sports ball, tie, "
    "toothbrush, traffic light, vase, wine glass"
)
FEWEST = 3  # positives of a class in `train`
TIMED = 32  # photographs
TURNS = 3


@contextmanager
def create(way: str, settings: dict[str, Any]) -> Iterator[Tagger]:
    """With exact features, as the pipeline has them."""
    with patch("ddp.features.encoder.TILES", 2 if way == "two-tiles" else TILES):
        yield ddp.create(ddp.LIBRARY_BACKBONE, settings={"teaching.quick": False} | WAYS[way] | settings)


def score_by_name(tagger: Tagger, train: Dataset, val: Dataset) -> dict[str, np.ndarray]:
    """The library's labels are not read."""
    tagger.teach(val.classes, library=train.paths)
    library = tagger.open_library(val.paths)
    rows = [library.paths.index(path) for path in val.paths]
    words = np.stack(list(map(tagger.teacher.embed_words, val.classes)))
    return {"cosine": library.photos.summaries.numpy()[rows] @ words.T, "by name": tagger.score(library).logits[rows]}


def score_learned(tagger: Tagger, table: Path, val: Dataset) -> dict[str, np.ndarray]:
    """Without a general background, `learn` gives the pipeline's model, whose rules these are."""
    predictor = tagger.learn(table, val.classes).predictor
    columns = list(map(tagger.classes.index, val.classes))
    gate = tagger.config.gate
    batches = []
    for start in range(0, len(val), tagger.runtime.batch_size):
        paths = val.paths[start : start + tagger.runtime.batch_size]
        features = predictor.extractor.features(list(map(predictor.extractor.fetcher.fetch, paths)))
        votes = {name: predictor.voters[name](features) for name in ("names", "gate")}
        gated = add_prompts(predictor(features).margins, add_names(votes, gate), gate, torch.tanh)
        batches.append(torch.stack([*votes.values(), gated]))
    return dict(zip(("names", "gate", "gated"), torch.cat(batches, 1)[..., columns].numpy(force=True), strict=True))


def report_accuracy(ways: Sequence[str], table: Path, train: Dataset, val: Dataset, settings: dict[str, Any]) -> None:
    usable = (train.positives >= FEWEST) & (val.columns(train.classes).positives > 0)
    val = val.columns([name for name, own in zip(train.classes, usable, strict=True) if own and name != "person"])
    is_small = np.isin(val.classes, SMALL.split(", "))
    print(f"mAP of all {len(is_small)} classes / the {is_small.sum()} small ones / the others")
    for way in ways:
        scores: dict[str, np.ndarray] = {}
        if way != "patches":  # a library always has regions
            with create(way, settings) as tagger:
                scores |= score_by_name(tagger, train, val)
        with create(way, settings | {"teaching.background": 0}) as tagger:
            scores |= score_learned(tagger, table, val)
        for title, own in scores.items():
            ap = Ranking(own, val.labels).above(0).ap
            print(
                f"{way}, {title}: {ap.mean():.1f} / {ap[is_small].mean():.1f} / {ap[~is_small].mean():.1f}", flush=True
            )


def report_cost(ways: Sequence[str], paths: Sequence[Path], settings: dict[str, Any]) -> None:
    """The ways take turns, each with an empty store."""
    seconds: dict[str, list[float]] = {way: [] for way in ways if way != "patches"}
    sizes = {}
    for way in list(seconds) * TURNS:
        with (
            tempfile.TemporaryDirectory() as store,
            patch.dict(os.environ, DDP_CACHE=store),
            create(way, settings) as tagger,
        ):
            tagger.open_library(paths[-1:])
            start = time.perf_counter()
            tagger.open_library(paths[:TIMED])
            seconds[way].append((time.perf_counter() - start) / TIMED)
            sizes[way] = tagger.extractor.caches[0].entry_bytes
    for way, own in seconds.items():
        print(f"{way}: {1000 * statistics.median(own):.0f} ms and {sizes[way] / 1000:.1f} kB a photograph")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS), default=list(WAYS))
    parser.add_argument("--cost", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    settings = parse_assignments(arguments.settings)
    train, val = read_both_sets(arguments.table, DataConfig())
    if arguments.cost:
        report_cost(arguments.ways, train.paths, settings)
    else:
        report_accuracy(arguments.ways, arguments.table, train, val, settings)


if __name__ == "__main__":
    with reporting():
        main()
