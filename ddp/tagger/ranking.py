"""Ranking a library's photographs: by how well they match a search, or by how much their answers would help."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ddp.fit.scores import TaughtScorer
from ddp.fit.teacher import Teacher, keep_examples
from ddp.fit.words import WordShares
from ddp.library.examples import Examples
from ddp.library.library import Library
from ddp.library.photos import Photos
from ddp.model.model import Model
from ddp.model.policy import Policy
from ddp.tagger.predictor import Predictor

QUERY = "query"
CANDIDATES = 5  # for each question about a class that its prompts decide
COMPARED = 300  # candidates for a question, among which near-duplicates are looked for


def _score_leaders(shares: WordShares, top: int) -> Callable[[Photos], Tensor]:
    """For one batch after another. It gives −∞ to most photographs that cannot be among the `top`."""
    leaders = torch.full((top,), -torch.inf)

    def score(photos: Photos) -> Tensor:
        scores = torch.full((len(photos),), -torch.inf)
        possible = shares.bound(photos)[:, 0] >= leaders[-1]
        if possible.any():
            scores[possible] = shares(photos[possible])[:, 0]
            leaders[:] = torch.cat([leaders, scores]).topk(top).values
        return scores

    return score


@torch.no_grad()
def match(teacher: Teacher, model: Model, library: Library, text: str | None, like: Examples, top: int) -> np.ndarray:
    """Each photograph's score, at least for the `top`. The library adds no members: a search is for what was asked."""
    if not like:
        shares = teacher.find_rivals(model, teacher.embed_words(text or "")).shares
        return library.score(_score_leaders(shares, top) if top < len(library) else lambda photos: shares(photos)[:, 0])
    model = keep_examples(model.without(model.classes).with_answers(QUERY, dict.fromkeys(like, True)), like)
    model = model if text is None else teacher.add_words(model, QUERY, text)
    return library.score(teacher.make_guess(teacher.add_library(model, library), QUERY, is_query=True).score)


@torch.no_grad()
def find_doubtful(teacher: Teacher, model: Model, name: str, library: Library, logits: np.ndarray) -> list[int]:
    """The unanswered rows with a logit, those nearest the threshold first.

    Near-duplicates of an answered photograph, or of an earlier row, come later.
    """
    record = model.records[name]
    nearest = np.argsort(np.abs(logits), kind="stable")[: np.isfinite(logits).sum()].tolist()
    rows = [row for row in nearest if library.keys[row] not in record.answers]
    if first := library.select(rows[:COMPARED]):
        answered = [key for answer in (True, False) for key in record.choose(answer, model.photos)]
        photos = Photos.join([teacher.read_photos(model, answered), first.photos])
        is_distinct = teacher.prepare_background(model).find_distinct(photos)[len(answered) :].tolist()
        places = [place for place, key in enumerate(first.recognise(model.recogniser)) if key not in record.answers]
        rows[:COMPARED] = [rows[place] for place in sorted(places, key=lambda place: not is_distinct[place])]
    return rows


@torch.no_grad()
def choose_questions(
    teacher: Teacher, predictor: Predictor, name: str, library: Library, top: int
) -> tuple[list[int], np.ndarray]:
    """The rows, and the logits that `predict` gives them."""
    column = predictor.model.classes.index(name)

    def predict(rows: list[int]) -> np.ndarray:
        batches = predictor.stream([library.paths[row] for row in rows])
        return np.array([logit for batch in batches for logit in batch.logits[:, column]])

    # A detector finds candidates quickly, where the prompts may need other features.
    has_detector = name in predictor.taught_classes
    model = predictor.model if has_detector else teacher.fit_class(predictor.model, name)
    logits = library.score(TaughtScorer(model, [name], teacher.backbone))[:, 0] - Policy(model).offsets[column]
    if not has_detector:
        candidates = find_doubtful(teacher, model, name, library, logits)[: CANDIDATES * top]
        logits[:] = np.nan
        logits[candidates] = predict(candidates)
    rows = find_doubtful(teacher, model, name, library, logits)[:top]
    return rows, predict(rows)
