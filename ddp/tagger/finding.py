"""Photographs of a library: those that match a query, and those whose answers would help a class most."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from ddp.base.errors import DDPError
from ddp.readers.stream import Pictures
from ddp.tagger.examples import read_examples
from ddp.tagger.library import Library, Places
from ddp.tagger.model_file import ModelFile
from ddp.tagger.predictor import TaughtLogits
from ddp.tagger.teacher import Teacher, with_answers, with_photos
from ddp.tagger.words import vocabulary_vectors, words_vector
from ddp.teaching.photos import Photos
from ddp.teaching.scores import WordShares

if TYPE_CHECKING:
    import pandas as pd

QUERY = "query"
COMPARED = 300  # candidates for a question, among which near-duplicates are looked for


def _table(library: Library, rows: list[int], scores: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    images = pd.Series([str(library.images.paths[row]) for row in rows], dtype=object)
    return pd.DataFrame({"image": images, "score": scores[rows].astype(float)})


def check_top(top: int) -> None:
    if top < 1:
        raise DDPError(f"The number of photographs to list should be at least 1, not {top}.")


@torch.no_grad()
def search(
    teacher: Teacher, model: ModelFile, places: Places | Library, text: str | None, like: Pictures, top: int
) -> "pd.DataFrame":
    """`model` has no classes. Nothing is grown from the library: a search is for what was asked."""
    check_top(top)
    backbone = teacher.backbone
    examples = read_examples(like, teacher.extractor)
    if text is not None:
        backbone.spec.require_text("A search by words")
    if examples:
        model = with_answers(model, QUERY, dict.fromkeys(examples, True))
        model = with_photos(model, {key: values for key, (_, values) in examples.items()})
        model = model if text is None else teacher.with_words(model, QUERY, text)
        library = teacher.library(places)
        fitter = teacher.fitter(teacher.with_library(model, library), QUERY)
        fit = fitter.as_asked()
        scores = library.scores(lambda photos: fit.scores(photos, fitter.shares(photos)))
    elif text is not None:
        vectors = words_vector(backbone, text)[None]
        shares = WordShares(vectors, vocabulary_vectors(backbone), backbone.image.head.patches_match_text)
        library = teacher.library(places)
        scores = library.scores(shares)[:, 0]
    else:
        raise DDPError("Say what to search for: some words, or a photograph with --like.")
    return _table(library, np.argsort(-scores, kind="stable")[:top].tolist(), scores)


def _unlike_any_before(teacher: Teacher, model: ModelFile, name: str, candidates: Photos) -> list[bool]:
    """Whether each is no near-duplicate of an answered photograph, or of an earlier candidate."""
    answered = [teacher.answered(model, name, answer) for answer in (True, False)]
    distinct = teacher.background(model).distinct(Photos.joined([*answered, candidates]))
    return distinct[-len(candidates) :].tolist()


@torch.no_grad()
def questions(teacher: Teacher, model: ModelFile, name: str, places: Places | Library, top: int) -> "pd.DataFrame":
    """The unanswered photographs nearest the threshold. Near-duplicates come later."""
    check_top(top)
    library = teacher.library(places)
    if name not in model.memory.taught:  # as the class will be once it has answers
        model = teacher.fitted(model, name)
    logits = library.scores(TaughtLogits(model, [name], teacher.backbone))[:, 0]

    nearest: dict[bytes, int] = {}
    for row in np.argsort(np.abs(logits), kind="stable").tolist():
        nearest.setdefault(library.keys[row], row)
    answers = model.evidence_of(name).answers
    rows = [row for key, row in nearest.items() if key not in answers]
    if first := rows[:COMPARED]:
        fresh = dict(zip(first, _unlike_any_before(teacher, model, name, library.photos(first)), strict=True))
        rows[:COMPARED] = sorted(first, key=lambda row: not fresh[row])
    return _table(library, rows[:top], torch.tensor(logits).sigmoid().numpy())
