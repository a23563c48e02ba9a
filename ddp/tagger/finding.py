"""Photographs of a library: those that match a query, and those whose answers would help a class most."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ddp.base.errors import DDPError
from ddp.readers.stream import Pictures
from ddp.tagger.examples import Examples, read_examples
from ddp.tagger.library import Library, Places
from ddp.tagger.model_file import ModelFile
from ddp.tagger.predictor import Predictor, TaughtLogits
from ddp.tagger.teacher import Teacher, with_answers, with_photos
from ddp.tagger.words import check_words, words_vector
from ddp.teaching.packed import Scorable
from ddp.teaching.photos import Photos
from ddp.teaching.scores import WordShares

if TYPE_CHECKING:
    import pandas as pd

QUERY = "query"
CANDIDATES = 5  # for each question about a class that the gate decides
COMPARED = 300  # candidates for a question, among which near-duplicates are looked for


def _table(library: Library, rows: list[int], scores: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    images = pd.Series([str(library.images.paths[row]) for row in rows], dtype=object)
    return pd.DataFrame({"image": images, "score": scores[rows].astype(float)})


def check_top(top: int) -> None:
    if top < 1:
        raise DDPError(f"The number of photographs to list should be at least 1, not {top}.")


def _shares_of(teacher: Teacher, model: ModelFile, text: str) -> WordShares:
    backbone = teacher.backbone
    vectors = words_vector(backbone, text)[None]
    return WordShares(vectors, teacher.vocabulary(model), backbone.image.head.patches_match_text)


def _matcher(
    teacher: Teacher, model: ModelFile, library: Library, text: str | None, examples: Examples
) -> Callable[[Scorable], Tensor]:
    if not examples:
        shares = _shares_of(teacher, model, text or "")
        return lambda photos: shares(photos)[:, 0]
    model = with_answers(model, QUERY, dict.fromkeys(examples, True))
    model = with_photos(model, examples)
    model = model if text is None else teacher.with_words(model, QUERY, text)
    fitter = teacher.fitter(teacher.with_library(model, library), QUERY)
    fit = fitter.as_asked()
    return lambda photos: fit.scores(photos, fitter.shares(photos))


def _check_query(teacher: Teacher, text: str | None, examples: Examples) -> None:
    if text is not None:
        teacher.backbone.spec.require_text("A search by words")
        check_words(text)
    elif not examples:
        raise DDPError("Say what to search for: some words, or a photograph with --like.")


@torch.no_grad()
def matches(teacher: Teacher, model: ModelFile, library: Library, text: str | None, examples: Examples) -> np.ndarray:
    """Each photograph's score. `model` has no classes. Nothing is grown: a search is for what was asked."""
    _check_query(teacher, text, examples)
    return library.scores(_matcher(teacher, model, library, text, examples))


def _leading_shares(library: Library, shares: WordShares, top: int) -> np.ndarray:
    """The same by words alone, but −∞ for most photographs that cannot be among the `top`."""
    parts = []
    leaders = torch.full((min(top, len(library)),), -torch.inf)
    for photos in library.batches():
        scores = torch.full((len(photos),), -torch.inf)
        possible = shares.at_most(photos)[:, 0] >= leaders[-1]
        if possible.any():
            scores[possible] = shares(photos[possible])[:, 0]
            leaders = torch.cat([leaders, scores]).topk(len(leaders)).values
        parts.append(scores)
    return torch.cat(parts).numpy()


@torch.no_grad()
def search(
    teacher: Teacher,
    model: ModelFile,
    places: Places | Library,
    text: str | None,
    like: Pictures,
    top: int,
    exclude: Iterable[str] = (),
) -> "pd.DataFrame":
    check_top(top)
    examples = read_examples(like, teacher.extractor)
    _check_query(teacher, text, examples)
    library = teacher.library(places, exclude)
    if text is None or examples:
        scores = library.scores(_matcher(teacher, model, library, text, examples))
    else:
        scores = _leading_shares(library, _shares_of(teacher, model, text), top)
    return _table(library, np.argsort(-scores, kind="stable")[:top].tolist(), scores)


def _unlike_any_before(teacher: Teacher, model: ModelFile, name: str, candidates: Photos) -> list[bool]:
    """Whether each is no near-duplicate of an answered photograph, or of an earlier candidate."""
    answered = [teacher.answered(model, name, answer) for answer in (True, False)]
    distinct = teacher.background(model).distinct(Photos.joined([*answered, candidates]))
    return distinct[-len(candidates) :].tolist()


@torch.no_grad()
def doubtful_rows(
    teacher: Teacher, model: ModelFile, name: str, library: Library, logits: np.ndarray, top: int
) -> list[int]:
    """The unanswered photographs nearest the threshold. Near-duplicates come later."""
    answers = model.evidence_of(name).answers
    nearest: dict[bytes, int] = {}
    for row in np.argsort(np.abs(logits), kind="stable").tolist():
        if len(nearest) >= max(top, COMPARED) or np.isinf(logits[row]):
            break
        if library.keys[row] not in answers:
            nearest.setdefault(library.keys[row], row)
    rows = list(nearest.values())
    if first := rows[:COMPARED]:
        photos = library.photos(first)
        fresh = dict(zip(first, _unlike_any_before(teacher, model, name, photos), strict=True))
        keys = library.recognise(model.memory, first, photos)
        unanswered = [row for row, key in zip(first, keys, strict=True) if key not in answers]
        rows[:COMPARED] = sorted(unanswered, key=lambda row: not fresh[row])
    return rows[:top]


@torch.no_grad()
def questions(teacher: Teacher, predictor: Predictor, name: str, places: Places | Library, top: int) -> "pd.DataFrame":
    """With the scores that `predict` gives."""
    check_top(top)
    library = teacher.library(places)
    model = predictor.model
    if name not in model.memory.taught:  # a detector finds them quickly, where the prompts may need other features
        model = teacher.fitted(model, name)
    logits = library.scores(TaughtLogits(model, [name], teacher.backbone))[:, 0] - model.evidence_of(name).shift
    if name not in predictor.taught_classes:
        candidates = doubtful_rows(teacher, model, name, library, logits, CANDIDATES * top)
        logits[:] = np.inf
        logits[candidates] = _predict_rows(predictor, name, library, candidates)
    rows = doubtful_rows(teacher, model, name, library, logits, top)
    logits[rows] = _predict_rows(predictor, name, library, rows)
    return _table(library, rows, torch.tensor(logits).sigmoid().numpy())


def _predict_rows(predictor: Predictor, name: str, library: Library, rows: list[int]) -> list[float]:
    column = predictor.model.classes.index(name)
    batches = predictor.stream([library.images.paths[row] for row in rows])
    return [logit for batch in batches for logit in batch.logits[:, column]]
