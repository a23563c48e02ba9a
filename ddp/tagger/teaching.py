"""`teach`, and the part of `learn` that keeps a lesson's photographs as evidence."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ddp.base.errors import DDPError
from ddp.data.dataset import UNKNOWN, check_names, clean_name
from ddp.features.images import Images
from ddp.tagger.examples import Example, Examples
from ddp.tagger.lesson import Lesson
from ddp.tagger.library import Library, Places
from ddp.tagger.model_file import ModelFile
from ddp.tagger.teacher import (
    MOST_COUNTED,
    Teacher,
    has_little_background,
    with_answers,
    with_general_background,
    with_photos,
)
from ddp.teaching.evidence import Evidence
from ddp.teaching.photos import Photos
from ddp.teaching.pictures import NO_DIGEST

log = logging.getLogger(__name__)

SMALL_LESSON = 500  # photographs
FEW_POSITIVES = 8  # from so many on, the gate decides a learned class as well as its examples would


def require_gate(model: ModelFile, needed_by: str) -> None:
    if not model.config.gate.enabled:
        raise DDPError(f"{needed_by} needs the gate, and this model has gate.enabled=false.")


def _under_known_keys(model: ModelFile, examples: Examples, opposed: Examples) -> Examples:
    """A picture that the model knows gets its key there, unless another file of it has just got the other answer."""
    recogniser = model.memory.recogniser
    disputed = {example.digest for example in opposed.values()}
    return {
        key if example.digest in disputed else recogniser.find_key(key, example.picture): example
        for key, example in examples.items()
    }


def taught(
    teacher: Teacher,
    model: ModelFile,
    name: str,
    describe: str | None,
    yes: Examples,
    no: Examples,
    places: Places | Library | None,
) -> ModelFile:
    name = clean_name(name)
    check_names([*model.classes, name])
    require_gate(model, "Teaching")
    model = with_general_background(model)
    if both := yes.keys() & no.keys():
        raise DDPError(f"{no[min(both)].name} is given both as an example and as a counter-example of {name!r}.")
    yes, no = _under_known_keys(model, yes, no), _under_known_keys(model, no, yes)
    if describe is not None:
        model.backbone.require_text("A description")
    if not yes and name not in model.classes:
        model.backbone.require_text("A class without examples")
    library = None if places is None else teacher.library(places)
    model = teacher.with_library(model, library)
    if not (model.gate or no):
        raise DDPError(
            f"No general background ships for {model.backbone.name}, so the first class has nothing to stand out from. "
            "Add your ordinary photographs with --library FOLDER, or counter-examples with --not."
        )
    given = yes | no
    if given and has_little_background(model):
        values = np.stack([example.values for example in given.values()])
        model = teacher.with_background(model, list(given), Photos.unpacked(values))
    evidence = model.evidence_of(name)
    new_in_library = model.memory.counted & (yes.keys() - evidence.answers.keys())
    if evidence.lacking and new_in_library:
        model = model.with_evidence(name, evidence.without_library())
    model = with_answers(model, name, dict.fromkeys(yes, True) | dict.fromkeys(no, False))
    model = teacher.with_words(with_photos(model, given), name, describe)
    model = teacher.fitted(model, name, library)
    _warn_if_lacking(model, [name] if library else [])
    if model.memory.general and not model.memory.counted:
        log.info("With --library FOLDER the class would learn from your other photographs, and give fewer false tags.")
    return model


def _warn_if_lacking(model: ModelFile, names: Sequence[str]) -> None:
    for name in names:
        if model.memory.classes[name].lacking:
            log.warning("The library seems to have no unanswered photograph of %r, so its threshold is strict.", name)


def distinct_rows(teacher: Teacher, model: ModelFile, labels: np.ndarray, images: Images) -> list[int]:
    """Those of a small lesson that are no near-duplicate of an earlier one, or that are the first with their labels."""
    if len(labels) > SMALL_LESSON or not model.config.gate.enabled or has_little_background(model):
        return list(range(len(labels)))
    photos = Library(images).photos(range(len(labels)))
    kept = teacher.distinct(model, photos).numpy()
    kept[np.unique(labels, axis=0, return_index=True)[1]] = True
    return np.flatnonzero(kept).tolist()


def _read_examples(model: ModelFile, given: Library) -> tuple[list[bytes], Examples]:
    """Each row's key. Their pixels get no digest, which would take a second decoding of them all."""
    keys: list[bytes] = []
    examples = {}
    for photos in given.batches():
        rows = range(len(keys), len(keys) + len(photos))
        keys += given.recognise(model.memory, rows, photos)
        for row, values in zip(rows, photos.packed(), strict=True):
            known = model.memory.pictures.get(keys[row])
            examples[keys[row]] = Example(str(given.images.paths[row]), values, known.digest if known else NO_DIGEST)
    return keys, examples


def with_lesson(teacher: Teacher, model: ModelFile, lesson: Lesson, images: Images) -> ModelFile:
    """Its labels become answers. Its new classes have just been learned, and a large lesson leaves them at that."""
    data = lesson.data
    given = Library(images)
    if lesson.new:
        counted = model.memory.counted.union(given.keys[: MOST_COUNTED - len(model.memory.counted)])
        model = replace(model, memory=replace(model.memory, counted=counted))
    else:
        model = teacher.with_library(model, given)
    classes = [name for name in data.classes if name not in lesson.new or len(data) <= SMALL_LESSON]
    if not classes:
        return model
    keys, examples = _read_examples(model, given)
    labelled = set(compress(keys, lesson.labelled))
    for name, labels in zip(classes, data.columns(classes).labels.T, strict=True):
        if name in lesson.new:
            model = model.with_evidence(name, Evidence())
        answers = {keys[row]: bool(labels[row]) for row in np.flatnonzero(labels != UNKNOWN)}
        model = with_answers(model, name, answers, labelled if name in lesson.new or data.from_folders else ())
    # Ordinary photographs alone would crowd out the telling counter-examples.
    return with_photos(model, examples, fitted=bool(lesson.new or lesson.corrected))


def refitted(teacher: Teacher, model: ModelFile, lesson: Lesson, library: Library | None) -> ModelFile:
    """A lesson has changed the background, so every detector is fitted anew. Some classes get their first."""
    wanted = {*model.memory.taught, *lesson.corrected}
    for name in model.memory.classes.keys() & lesson.new:
        if library or (model.positives(name) < FEW_POSITIVES and not has_little_background(model)):
            wanted.add(name)
    chosen = [name for name in model.classes if name in wanted]
    for name in teacher.runtime.progress(chosen, "fitting", len(chosen), unit="class"):
        model = teacher.fitted(model, name, library)
    _warn_if_lacking(model, chosen if library else [])
    return model


def renamed(
    teacher: Callable[[], Teacher], model: ModelFile, old: str, new: str, places: Places | Library | None
) -> ModelFile:
    """A class that is known only by its name follows the name. Any other stays as it is, and needs no teacher."""
    old = model.known(old)
    new = clean_name(new)
    evidence = model.evidence_of(old)
    model = model.renamed(old, new)
    has_examples = evidence.from_sums or any(evidence.answers.values())
    if has_examples or evidence.words != old or old.casefold() == new.casefold():
        return model
    log.info("The class was known only by its name, so it now looks for %r.", new)
    return taught(teacher(), model, new, new, {}, {}, places)
