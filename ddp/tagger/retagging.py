"""Tagging files that have been listed. Those that lie in the store's parts are scanned there, many at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress

import numpy as np
import torch
from scipy.special import logit

from ddp.base.errors import DDPError, fail
from ddp.features.parts import split_digests
from ddp.fit.scores import TaughtScorer
from ddp.library.files import Files
from ddp.library.library import Library
from ddp.model.policy import Scores, check_threshold
from ddp.tagger.predictor import Predictor

BLOCK = 4096  # files
UNKNOWN = "0" * 64  # in place of a digest


@torch.no_grad()
def _scan(
    predictor: Predictor, scorer: TaughtScorer, library: Library, threshold: float | None, only_tags: bool
) -> Scores:
    policy = predictor.policy
    floor = min(0, logit(threshold or predictor.model.decision["threshold"]))
    floors = torch.tensor(floor + policy.offsets).float() if only_tags else None
    logits = library.score(partial(scorer, floors=floors))
    keys = library.recognise(predictor.model.recogniser) if policy.answers[0] else [b""] * len(library)
    return policy.decide(library.first_names, keys, logits, threshold=threshold)


def tag_files(
    predictor: Predictor,
    files: Files,
    screen: bool = False,
    threshold: float | None = None,
    on_error: Callable[[DDPError], None] = fail,
    only_tags: bool = False,
) -> Iterator[Scores]:
    """As `Predictor.stream` does, and in the files' order. With `only_tags`, an absent class's score may be rough."""
    model = predictor.model
    model.require_classes()
    check_threshold(threshold)
    can_scan = predictor.encoder.regions and not model.bank.classes
    scorer = TaughtScorer(model, model.classes, predictor.backbone) if can_scan else None
    for block in files.split(BLOCK):
        names = block.names
        digests = [digest or UNKNOWN for digest in block.digests]
        is_packed = predictor.extractor.caches[0].parts.hold(split_digests(digests)) if scorer else np.zeros(0, bool)
        if not (scorer and is_packed.any()):
            yield from predictor.stream(names, screen, threshold, on_error)
            continue
        packed = [[name] for name in compress(names, is_packed)]
        library = Library(predictor.extractor, packed, list(compress(digests, is_packed)))
        scores = _scan(predictor, scorer, library, threshold, only_tags)
        if not is_packed.all():
            scores = Scores.join([scores, *predictor.stream(compress(names, ~is_packed), screen, threshold, on_error)])
            places = {name: place for place, name in enumerate(names)}
            scores = scores.select(np.argsort([places[str(name)] for name in scores.images], kind="stable"))
        yield scores
