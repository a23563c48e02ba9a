"""`learn`: a lesson's new classes become a task, as in the pipeline, and its labels become answers."""

from dataclasses import replace
from itertools import compress

import numpy as np
import torch

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.data.dataset import UNKNOWN
from ddp.features.images import Images
from ddp.fit.teacher import MOST_COUNTED, Teacher, keep_examples
from ddp.library.examples import Example
from ddp.library.library import Library
from ddp.library.pictures import NO_DIGEST, SKETCH
from ddp.methods.gate.detectors import compute_start
from ddp.methods.gate.statistics import add_statistics
from ddp.methods.names import method as names
from ddp.methods.prompts.ablations import VectorOrigin
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.training import Prompts
from ddp.methods.task import Task
from ddp.model.model import Model, needs_statistics
from ddp.model.record import ClassRecord
from ddp.tagger.lesson import Lesson

SMALL_LESSON = 500  # photographs
FEW_POSITIVES = 8  # from so many on, the gate decides a learned class as well as its examples would


def build_prompts(model: Model, backbone: Backbone) -> Prompts:
    config = model.config
    prompts = Prompts(backbone, config.prompts, config.train, config.section("losses", config.train.loss))
    had_text = "text" in model.bank.arrays
    if model.bank.arrays and had_text != (prompts.origin is VectorOrigin.TEXT_PROMPTS):
        kept = "train.start and prompts.text_init" if had_text else "train.start=prototype and prompts.text_init=random"
        raise DDPError(f"One model cannot mix text prompts and class vectors. Keep its {kept}.")
    return prompts


def add_task(model: Model, task: Task, prompts: Prompts) -> Model:
    """What the stages `statistics`, `methods`, `train` and `package` do in turn."""
    config = model.config
    if needs_statistics(config) or model.gate:
        statistics = add_statistics(model.gate, task)
        task = replace(task, start=compute_start(statistics, len(task.classes)))
        if model.gate or not task.earlier:  # statistics that lack a model's earlier classes could serve no gate
            model = replace(model, gate=statistics)
    # Names join only a new model, since they would move the scores of its earlier classes.
    if model.names or (config.names.enabled and config.gate.enabled and model.backbone.text and not task.earlier):
        model = replace(model, names=names.Method(config.names, prompts.backbone).learn(model.names, task).state)
    bank = Bank([*task.earlier, task.classes], prompts.learn(model.bank.arrays, task).state, config.prompts.sharing)
    return replace(model.with_bank(bank), environment=task.runtime.environment())


def _as_library(images: Images) -> Library:
    """With a row for each of the images, copies too."""
    return Library(images.extractor, [[str(path)] for path in images.paths], images.digests)


def learn_new_classes(teacher: Teacher, model: Model, lesson: Lesson, images: Images, prompts: Prompts) -> Model:
    """Of a small lesson it leaves out the near-duplicates, unless one is the first with its labels."""
    labels = lesson.data.columns(lesson.new).labels
    kept = np.ones(len(labels), bool)
    if len(labels) <= SMALL_LESSON and model.config.gate.enabled and not model.has_little_background:
        kept = teacher.find_distinct(model, _as_library(images).photos).numpy()
        kept[np.unique(labels, axis=0, return_index=True)[1]] = True
    rows = np.flatnonzero(kept).tolist()
    task = Task(lesson.new, images, rows, labels[rows], images.extractor.runtime, model.bank.tasks)
    return add_task(model, task, prompts)


def _add_answers(model: Model, lesson: Lesson, given: Library) -> Model:
    """A large lesson leaves its new classes to the gate. No pixels get a digest, which would take a second decoding."""
    data = lesson.data
    classes = [name for name in data.classes if name not in lesson.new or len(data) <= SMALL_LESSON]
    if not classes:
        return model
    values = given.score(lambda photos: torch.from_numpy(photos.pack()))
    keys = model.recogniser.find_keys(given.keys, values[:, 0, :SKETCH], given.paths)
    labelled = set(compress(keys, lesson.labelled))
    for name, labels in zip(classes, data.columns(classes).labels.T, strict=True):
        if name in lesson.new:
            model = model.with_record(name, ClassRecord(identity=model.records[name].identity))
        answers = {keys[row]: bool(labels[row]) for row in np.flatnonzero(labels != UNKNOWN)}
        model = model.with_answers(name, answers, labelled if name in lesson.new or data.from_folders else ())
    examples = {
        key: Example(str(path), own, model.pictures[key].digest if key in model.pictures else NO_DIGEST)
        for key, path, own in zip(keys, given.paths, values, strict=True)
    }
    # Ordinary photographs alone would crowd out the telling counter-examples.
    return keep_examples(model, examples, with_features=bool(lesson.new or lesson.corrected))


def teach_lesson(teacher: Teacher, model: Model, lesson: Lesson, images: Images, library: Library | None) -> Model:
    """The detectors of its classes are fitted anew, and some get their first. Other detectors stay as they are."""
    given = _as_library(images)
    if lesson.new:  # the gate's sums have them already
        model = replace(model, counted=model.counted.union(given.keys[: MOST_COUNTED - len(model.counted)]))
    else:
        model = teacher.add_library(model, given)
    model = teacher.add_library(_add_answers(model, lesson, given), library)

    def needs_detector(name: str) -> bool:
        if name not in lesson.new or model.records[name].from_sums:
            return model.records[name].decider == "detector" or name in lesson.corrected
        return library is not None or (model.count_positives(name) < FEW_POSITIVES and not model.has_little_background)

    chosen = list(filter(needs_detector, lesson.data.classes))
    for name in images.extractor.runtime.progress(chosen, "fitting", len(chosen), unit="class"):
        model = teacher.fit_class(model, name, library)
    return model
