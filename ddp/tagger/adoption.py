"""`adopt`: a class for each keyword that a library's photographs have already."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import torch

from ddp.base.errors import DDPError, make_printable
from ddp.data.dataset import check_names, clean_name
from ddp.fit.guess import Guess
from ddp.fit.teacher import Teacher
from ddp.library.library import Library
from ddp.library.pictures import NO_DIGEST, SKETCH, Picture
from ddp.model.model import Model
from ddp.model.record import MOST_FITTED
from ddp.sidecars.fields import Tag, identify, split_levels
from ddp.sidecars.finding import Folder
from ddp.sidecars.planning import read_keywords

log = logging.getLogger(__name__)

FEWEST = 5  # different photographs with a keyword
LEAST_SEPARATION = 0.65  # the chance that a held-out photograph with the keyword scores above one without
STANDARD_ERRORS = 2.5  # by which that chance must also exceed a half
PROGRAMS_OWN = {"darktable", "_digikam_internal_tags_", "_digikam_root_tag_"}  # branches that no user has made

Keywords = dict[Tag, set[int]]  # the library's rows that have each


class Verdict(NamedTuple):
    keyword: str  # with bars between its levels
    photographs: int
    name: str  # of its class, or empty
    reason: str  # for which it was left out, or empty


def collect_keywords(library: Library, under: Tag = ()) -> Keywords:
    """The commonest first. A photograph of Animals|Dog counts for Animals, if that is a keyword."""
    list_folder = lru_cache(64)(Folder)
    spellings: dict[Tag, Tag] = {}
    rows = defaultdict(set)
    for row, files in enumerate(library.extractor.runtime.progress(library.files, "keywords", len(library))):
        for file in files:
            try:
                tags = read_keywords(file, list_folder(file.parent))
            except (DDPError, OSError) as error:
                log.warning("Its keywords are left out: %s", make_printable(str(error)))
                continue
            for tag in (tuple(filter(None, map(clean_name, levels))) for levels in tags):
                spellings.setdefault(identify(tag), tag)
                for depth in range(1, len(tag) + 1):
                    rows[identify(tag[:depth])].add(row)
    wanted = [key for key in spellings if key and key[0] not in PROGRAMS_OWN and key[: len(under)] == identify(under)]
    return {spellings[key]: rows[key] for key in sorted(wanted, key=lambda key: (-len(rows[key]), key))}


def _choose_names(model: Model, keywords: list[Tag]) -> list[str]:
    """That of the class which is written so. Else the last level or, where that would be ambiguous, all levels."""
    written = {identify(split_levels(record.tag or name)): name for name, record in model.records.items()}
    uses = Counter(name.casefold() for name in [*model.classes, *(tag[-1] for tag in keywords)])
    return [written.get(identify(tag), tag[-1] if uses[tag[-1].casefold()] == 1 else "|".join(tag)) for tag in keywords]


def _require_visible(guess: Guess) -> None:
    weights = guess.likeness.weights[: len(guess.yes)]
    count = float(weights.sum())
    if round(count) < FEWEST:
        raise DDPError(f"fewer than {FEWEST} different photographs have it")
    if not guess.library:
        raise DDPError("every photograph has it")
    is_above = guess.member_scores[: len(guess.yes), None] > guess.library_scores
    separation = float(weights @ is_above.float().mean(1)) / count
    if separation < max(LEAST_SEPARATION, 0.5 + STANDARD_ERRORS / (12 * count) ** 0.5):
        raise DDPError("it cannot be seen: its photographs look no more alike than others")


def _add_class(teacher: Teacher, model: Model, library: Library, name: str, tag: Tag, rows: set[int]) -> Model:
    """No pixels get a digest, which would take a decoding of each photograph. An earlier answer stays as it is."""
    if len(rows) < FEWEST:
        raise DDPError(f"fewer than {FEWEST} photographs have it")
    check_names([*model.classes, name])
    is_new = name not in model.classes
    sample = library.select(sorted(rows, key=library.keys.__getitem__)[:MOST_FITTED])
    known = dict(zip(sample.keys, sample.recognise(model.recogniser), strict=True))
    keys = {known.get(library.keys[row], library.keys[row]) for row in rows}
    photos = dict(zip(known.values(), sample.photos.pack(), strict=True))
    pictures = {key: Picture(values[0, :SKETCH], NO_DIGEST) for key, values in photos.items()}
    model = model.with_answers(
        name, dict.fromkeys(keys.difference(() if is_new else model.records[name].binding), True)
    )
    model = replace(model, photos={**photos, **model.photos}, pictures={**pictures, **model.pictures})
    if is_new:
        model = teacher.add_words(model.with_tag(name, tag), name, tag[-1])
        _require_visible(teacher.make_guess(model, name, *teacher.read_unanswered(model, name, library)))
    return teacher.fit_class(model, name, library, quietly=True)


@torch.no_grad()
def adopt(teacher: Teacher, model: Model, library: Library, keywords: Keywords) -> tuple[Model, list[Verdict]]:
    """A photograph with a keyword gets the answer Yes. One without it gets none."""
    model = teacher.add_library(model, library)
    verdicts = []
    named = zip(_choose_names(model, list(keywords)), keywords.items(), strict=True)
    for name, (tag, rows) in library.extractor.runtime.progress(named, "fitting", len(keywords), unit="keyword"):
        try:
            model = _add_class(teacher, model, library, name, tag, rows)
            verdicts.append(Verdict("|".join(tag), len(rows), name, ""))
        except DDPError as error:
            verdicts.append(Verdict("|".join(tag), len(rows), "", str(error)))
    return model.with_photos({}, {}), verdicts
