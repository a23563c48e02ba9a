"""Ranking a library's photographs: by how well they match a search, or by how much their answers would help."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ddp.fit.scores import TaughtScorer
from ddp.fit.teacher import Teacher, keep_examples
from ddp.library.examples import Examples
from ddp.library.library import Library
from ddp.library.packing import estimate_likeness, estimate_shares
from ddp.library.photos import Photos
from ddp.methods.names.method import COSINE_SCALE
from ddp.model.model import Model
from ddp.model.policy import Policy
from ddp.tagger.predictor import Predictor

QUERY = "query"
# A search looks at the regions of the likeliest photographs only: the most that any of these gives.
FEWEST_COMPARED = 3000
SHARE_COMPARED = 0.05
COMPARED_FOR_EACH = 25  # that is asked for
CANDIDATES = 5  # for each question about a class that its prompts decide
COMPARED = 300  # candidates for a question, among which near-duplicates are looked for


@torch.no_grad()
def match(teacher: Teacher, model: Model, library: Library, text: str | None, like: Examples, top: int) -> np.ndarray:
    """The scores of the photographs that may be among the `top`, and −∞ for the others.

    The library adds no members: a search is for what was asked.
    """
    count = max(FEWEST_COMPARED, int(SHARE_COMPARED * len(library)), COMPARED_FOR_EACH * top)
    shortlists = []
    if text is not None:
        vector = teacher.embed_words(text)
        with_regions = teacher.backbone.image.head.patches_match_text
        estimate = partial(estimate_shares, vector=COSINE_SCALE * torch.tensor(vector), with_regions=with_regions)
        shortlists.append(library.shortlist(estimate, count))
    if like:
        model = keep_examples(model.without(model.classes).with_answers(QUERY, dict.fromkeys(like, True)), like)
        model = model if text is None else teacher.add_words(model, QUERY, text)
        guess = teacher.make_guess(teacher.add_library(model, library), QUERY, is_query=True)
        shortlists.append(library.shortlist(partial(estimate_likeness, detector=guess.make_detector()), count))
        scorer = guess.score
    else:
        shares = teacher.find_rivals(teacher.vocabulary.general, vector).shares

        def scorer(photos: Photos) -> Tensor:
            return shares(photos)[:, 0]

    rows = np.unique(np.concatenate(shortlists))
    scores = np.full(len(library), -np.inf, np.float32)
    scores[rows] = library.select(rows.tolist()).score(scorer)
    return scores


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
        batches = predictor.stream([library.names[row][0] for row in rows])
        return np.array([logit for batch in batches for logit in batch.logits[:, column]])

    # A detector finds candidates quickly, where the prompts may need other features.
    has_detector = name in predictor.taught_classes
    model = predictor.model if has_detector else teacher.fit_class(predictor.model, name)
    scorer = TaughtScorer(model, [name], teacher.backbone)
    logits = library.score(scorer, general=scorer.general)[:, 0] - Policy(model).offsets[column]
    if not has_detector:
        candidates = find_doubtful(teacher, model, name, library, logits)[: CANDIDATES * top]
        logits[:] = np.nan
        logits[candidates] = predict(candidates)
    rows = find_doubtful(teacher, model, name, library, logits)[:top]
    return rows, predict(rows)
