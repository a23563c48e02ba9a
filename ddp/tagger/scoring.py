"""Every class's scores over a library. Only what a change or a new photograph touches is computed again."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from ddp.base.errors import DDPError
from ddp.fit.scores import TaughtScorer
from ddp.library.library import Library
from ddp.library.pictures import Recogniser
from ddp.model.model import Model
from ddp.model.policy import Scores
from ddp.tagger.predictor import Predictor

NO_LOGITS = np.zeros(0, np.float32)
PROMPTED_BATCH = 32


def _digest_class(model: Model, name: str) -> bytes:
    """Of all that decides the class's logits. Whatever changes the gate's sums changes their count."""
    record = model.records[name]
    if record.decider == "detector":
        arrays = [*(record.detector[key] for key in sorted(record.detector)), record.vector]
    else:
        vectors = model.bank.arrays["vectors"]
        arrays = [vectors[model.bank.classes.index(name)], np.array([len(vectors), model.gate["images"]])]
    content = b"".join(array.tobytes() for array in arrays if array is not None)
    return hashlib.sha256(f"{model.config.gate} {model.config.names}".encode() + content).digest()


@lru_cache(maxsize=2)
def recognise(library: Library, recogniser: Recogniser) -> list[bytes]:
    return library.recognise(recogniser)


def _read_known(model: Model, names: list[str], library: Library) -> dict[str, np.ndarray]:
    return {name: library.logits.get(_digest_class(model, name), NO_LOGITS) for name in names}


@torch.no_grad()
def score_library(predictor: Predictor, library: Library) -> Scores:
    """Detectors score every row at once. Prompts leave NaN where `score_more` has not come yet."""
    model = predictor.model
    known = _read_known(model, predictor.taught_classes, library)
    for start in {len(logits) for logits in known.values() if len(logits) < len(library)}:
        names = [name for name, logits in known.items() if len(logits) == start]
        scorer = TaughtScorer(model, names, predictor.backbone)
        for name, more in zip(names, library.score(scorer, start, scorer.general).T, strict=True):
            library.logits[_digest_class(model, name)] = np.concatenate([known[name], more])
    table = np.full((len(library), len(model.classes)), np.nan, np.float32)
    for column, logits in enumerate(_read_known(model, model.classes, library).values()):
        table[: len(logits), column] = logits[: len(library)]
    for stale in set(library.logits).difference(_digest_class(model, name) for name in model.classes):
        library.logits.pop(stale, None)
    return predictor.policy.decide(library.first_names, recognise(library, model.recogniser), table)


def score_more(predictor: Predictor, library: Library) -> bool:
    """The prompts may need other features, so they score a few rows at a time. False where there is nothing to do."""
    model = predictor.model
    known = _read_known(model, model.list_classes("prompts"), library)
    start = min(map(len, known.values()), default=len(library))
    rows = range(len(library))[start : start + PROMPTED_BATCH]
    fetched = {}
    for row in rows:
        with suppress(DDPError):  # a file that can no longer be read shows nothing
            fetched[row - start] = predictor.extractor.fetcher.fetch(Path(library.names[row][0]), library.digests[row])
    more = np.full((len(rows), len(model.classes)), -np.inf, np.float32)
    if fetched:
        more[list(fetched)] = predictor(predictor.extractor.features(list(fetched.values()))).logits.numpy(force=True)
    for name, logits in known.items() if rows else ():
        column = model.classes.index(name)
        library.logits[_digest_class(model, name)] = np.concatenate([logits[:start], more[:, column]])
    return bool(rows)


def score_whole(predictor: Predictor, library: Library) -> Scores:
    """Of every class and row."""
    while score_more(predictor, library):
        pass
    return score_library(predictor, library)
