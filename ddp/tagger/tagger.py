"""The model that `ddp.create` and `ddp.load` return."""

import copy
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit, logit

from ddp.base.errors import DDPError, fail
from ddp.base.scratch import scratch_folder
from ddp.data.dataset import check_names, clean_name
from ddp.fit.background import with_general_background
from ddp.library.examples import read_examples
from ddp.library.extractors import open_lesson_images, open_model_extractor
from ddp.library.files import list_files
from ddp.library.indexer import Places
from ddp.library.library import Library
from ddp.library.pictures import make_key
from ddp.methods.gate.detectors import PARTNER
from ddp.model.description import describe_class
from ddp.model.model import LITTLE, Model
from ddp.model.policy import COLUMNS, Scores, check_threshold
from ddp.readers.stream import Pictures, as_iterable
from ddp.readers.walk import is_folder
from ddp.tagger import adoption, learning, ranking, scoring, suggestion
from ddp.tagger.lesson import configure_lesson, read_lesson, require_negatives
from ddp.tagger.loaded import LoadedModel
from ddp.tagger.quality import Quality, Step, draw_check, find_standing
from ddp.tagger.retagging import tag_files

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Tagger(LoadedModel):
    """What can be taught to a model, and asked of it."""

    def learn(
        self,
        data: str | os.PathLike[str],
        classes: Sequence[str] | None = None,
        replace: bool = False,
        settings: Mapping[str, Any] | None = None,
        add: bool = False,
        library: Places | None = None,
    ) -> Self:
        """Add the data's new classes, or those in `classes`, as one task.

        `replace` learns known classes anew, and `add` improves them. `library` has unlabelled photographs.
        """
        config = configure_lesson(self.config, data, classes, settings or {})
        with scratch_folder() as scratch:
            lesson = read_lesson(config, self.classes, replace, add, scratch)
            model = self._prepare(config).without(lesson.new)
            if library is not None or lesson.data.classes != lesson.new:
                model.require_gate("Learning from a library, or more of a known class,")
                model = with_general_background(model)
            has_background = (PARTNER if model.partner else "") + "images" in model.gate
            if library is None and not (has_background and config.gate.enabled):
                require_negatives(lesson.data)
            prompts = learning.build_prompts(model, self.backbone)
            extractor = open_model_extractor(self.backbone, model.config, self.runtime)
            with open_lesson_images(extractor, lesson.data.paths) as images:
                indexed = None if library is None else self.open_library(library)
                if lesson.new:
                    model = learning.learn_new_classes(self.teacher, model, lesson, images, prompts)
                model = changed(model, trained=model.trained.union(map(make_key, images.digests)))
                if config.gate.enabled:
                    model = learning.teach_lesson(self.teacher, model, lesson, images, indexed)
        _warn_of_little_background(model)
        return self._become(model)

    def teach(
        self,
        name: str | Sequence[str],
        describe: str | None = None,
        like: Pictures | Library = (),
        unlike: Pictures | Library = (),
        library: Places | None = None,
        tag: str | None = None,
    ) -> Self:
        """Make a class from its name or a description, from examples, or from both. A class that exists is added to.

        Several names make a class each. `tag` is the keyword to write for the class, such as "Animals|Dog".
        """
        if not isinstance(name, str):
            return self._teach_names(name, library, has_more=bool(describe or like or unlike or tag))
        yes = read_examples(like, self.extractor)
        no = read_examples(unlike, self.extractor)
        model = with_general_background(self._prepare())
        name = clean_name(name)
        check_names([*model.classes, name])
        model.require_gate("Teaching")
        if both := yes.keys() & no.keys():
            raise DDPError(f"{no[min(both)].name} is given both as an example and as a counter-example of {name!r}.")
        if describe is not None:
            model.backbone.require_text("A description")
        if not yes and name not in model.classes:
            model.backbone.require_text("A class without examples")
        if library is None and not (model.gate or no):
            raise DDPError(
                f"No general background ships for {model.backbone.name}, so the first class has nothing to stand out "
                "from. Add your ordinary photographs with --library FOLDER, or counter-examples with --not."
            )
        indexed = None if library is None else self.open_library(library)
        if not (tag and name in model.classes) or describe or yes or no or indexed:  # a tag alone changes no score
            model = self.teacher.teach(model, name, describe, yes, no, indexed)
        if tag is not None:
            model = model.with_tag(name, _parse_tag(tag))
        if model.general and not model.counted:
            log.info("With --library FOLDER the class would learn from your other photographs, and tag fewer wrongly.")
        _warn_of_little_background(model)
        return self._become(model)

    def _teach_names(self, names: Sequence[str], library: Places | None, has_more: bool) -> Self:
        names = list(dict.fromkeys(map(clean_name, names)))
        if not names:
            raise DDPError("Name at least one class.")
        if has_more:
            raise DDPError(
                "--like, --not, --describe and --tag go with one class. Put a name of several words in quotes."
            )
        check_names([*self.classes, *names])
        taught = copy.copy(self.start() if self._state is None else self)
        indexed = None if library is None else self.open_library(library)
        for name in self.runtime.progress(names, "teaching", len(names), unit="class"):
            taught.teach(name, library=indexed)
        return self._become(taught.state)

    def list_keywords(self, library: Library, under: str | None = None) -> adoption.Keywords:
        return adoption.collect_keywords(library, () if under is None else _parse_tag(under))

    def adopt_keywords(
        self, library: Places, under: str | None = None, keywords: adoption.Keywords | None = None
    ) -> list[adoption.Verdict]:
        """As `adopt`, with what became of each keyword. `keywords` may be some of those that `list_keywords` gave."""
        model = with_general_background(self._prepare())
        model.require_gate("Adopting keywords")
        library = self.open_library(library)
        if not (keywords := keywords or self.list_keywords(library, under)):
            place = f" under {under!r}" if under else ""
            raise DDPError(
                f"No photograph has a keyword{place}. Let your photo manager write its keywords to the files."
            )
        model, verdicts = adoption.adopt(self.teacher, model, library, keywords)
        self._become(model)
        return verdicts

    def adopt(self, library: Places, under: str | None = None) -> Self:
        """Make a class of each keyword that the photographs have, or of those in the branch `under`."""
        for verdict in self.adopt_keywords(library, under):
            if verdict.reason:
                log.warning("Left out %r: %s.", verdict.keyword, verdict.reason.rstrip("."))
        return self

    def quality(self, library: Places) -> "pd.DataFrame":
        """For each class: `tagged`, `checked`, `precision` with its 90% interval `low` to `high`, and `missed`."""
        import pandas as pd

        self.state.require_classes()
        scores = scoring.score_whole(self.predictor, self.open_library(library))
        judged = {name: self.judge(name, scores) for name in self.classes}
        table = pd.DataFrame([{"class": name, **quality._asdict()} for name, (quality, _) in judged.items()])
        table.attrs["next"] = {name: step for name, (_, step) in judged.items()}
        return table

    def judge(self, name: str, scores: Scores) -> tuple[Quality, Step]:
        """How often the class is right in the library that has these scores, and the next thing worth doing."""
        standing = find_standing(self.state, scores, name)
        quality = standing.judge()
        return quality, standing.advise(quality)

    def set_threshold(
        self, name: str, score: float | None = None, precision: float | None = None, library: Places | None = None
    ) -> Self:
        """To a score, to the precision that is wanted in `library` or, with neither, back to the class's own."""
        name = self.state.find_class(name)
        self.state.require_gate("A class's own threshold")
        check_threshold(score)
        if precision is None:
            return self.move_threshold(name, float(logit(score or 0.5)))
        if score is not None or library is None or not 0 < precision < 1:
            raise DDPError("A precision should lie above 0 and below 1. It goes with --library, and without --score.")
        standing = find_standing(self.state, scoring.score_whole(self.predictor, self.open_library(library)), name)
        if not standing.is_checked.any():
            raise DDPError(f"{name!r} has not been checked in this library. Answer a sample from `ask --check` first.")
        return self.move_threshold(name, self.state.records[name].shift + standing.find_threshold(precision))

    def withdraw(self, name: str, photographs: Library) -> Self:
        """Take their answers back. The class is fitted without them when it is next taught."""
        name = self.state.find_class(name)
        keys = photographs.recognise(self.state.recogniser)
        return self._become(self.state.with_record(name, self.state.records[name].without_answers(keys)))

    def move_threshold(self, name: str, shift: float) -> Self:
        """The class's logits fall by `shift`, so that it is still present above a score of 0.5."""
        name = self.state.find_class(name)
        return self._become(self.state.with_record(name, changed(self.state.records[name], shift=shift)))

    def rename(self, old: str, new: str, library: Places | None = None) -> Self:
        """A class that is known only by its name then looks for the new one, and learns from `library` anew."""
        old = self.state.find_class(old)
        new = clean_name(new)
        record = self.state.records[old]
        renamed = copy.copy(self)._become(self.state.with_name(old, new))
        has_examples = record.from_sums or any(record.answers.values())
        if not has_examples and record.words == old and old.casefold() != new.casefold():
            log.info("The class was known only by its name, so it now looks for %r.", new)
            renamed.teach(new, new, library=library)
        return self._become(renamed.state)

    def remove(self, name: str) -> Self:
        return self._become(self.state.without([self.state.find_class(name)]))

    def describe(self, name: str) -> str:
        """What the class is known by."""
        return describe_class(self.state, self.state.find_class(name))

    def predict(self, images: Pictures, screen: bool = False, threshold: float | None = None) -> "pd.DataFrame":
        """A row for each image and class: `image`, `class`, `margin` (which may be NaN), `score` and `present`."""
        import pandas as pd

        if isinstance(images, str | os.PathLike) and is_folder(Path(images)):
            files = list_files([Path(images)])
            batches = list(tag_files(self.predictor, files, screen, threshold))
            files.report(fail)
        else:
            batches = list(self.predictor.stream(as_iterable(images), screen, threshold))
        rows = [row for batch in batches for row in batch.rows(True)]
        table = pd.DataFrame(rows, columns=list(COLUMNS), dtype=object)  # a file's name need not be valid text
        return table.astype({"class": str, "margin": float, "score": float, "present": bool})

    def score(self, library: Library) -> Scores:
        """As `predict`, for a library. A class without a detector has NaN until `score_more` is done."""
        return scoring.score_library(self.predictor, library)

    def score_more(self, library: Library) -> bool:
        """Whether there was more to do."""
        return scoring.score_more(self.predictor, library)

    def list_answered(self, name: str, library: Library) -> list[int]:
        """The rows that have an answer for the class, the latest first."""
        keys = scoring.recognise(library, self.state.recogniser)
        places = {key: place for place, key in enumerate(self.state.records[name].binding)}
        return sorted((row for row, key in enumerate(keys) if key in places), key=lambda row: -places[keys[row]])

    def list_drawn(self, name: str, library: Library) -> list[int]:
        """The rows that a check has drawn, and that still lack an answer. Their order tells nothing of their scores."""
        record = self.state.records[name]
        waiting = record.checks.keys() - record.answers.keys()
        keys = scoring.recognise(library, self.state.recogniser) if waiting else []
        return sorted((row for row, key in enumerate(keys) if key in waiting), key=keys.__getitem__)

    def map_class(self, name: str, image: Path) -> np.ndarray:
        """Where in the image the class is, on the grid of patches."""
        from ddp.tagger.explain import map_classes  # which imports Matplotlib

        return map_classes(self.predictor, image)[self.state.find_class(name)]

    def match(
        self, places: Places, text: str | None, like: Pictures | Library, top: int, exclude: Iterable[str] = ()
    ) -> tuple[Library, np.ndarray]:
        """The library, and how well its rows match some words, some examples or both. Only the `top` are sure."""
        _check_top(top)
        examples = read_examples(like, self.extractor)
        if text is not None:
            self.backbone.spec.require_text("A search by words")
            self.teacher.embed_words(text)  # while the folder may still be being listed
        elif not examples:
            raise DDPError("Say what to search for: some words, or a photograph with --like.")
        library = self.open_library(places, exclude)
        top = max(top, suggestion.count_telling(library))
        return library, ranking.match(self.teacher, self._prepare(), library, text, examples, top)

    def suggest(self, places: Places, top: int, exclude: Iterable[str] = ()) -> "pd.DataFrame":
        import pandas as pd

        _check_top(top)
        self.backbone.spec.require_text("Suggesting tags")
        found = suggestion.suggest(self.teacher, self.open_library(places, exclude))[:top]
        return pd.DataFrame(found, columns=suggestion.Suggestion._fields, dtype=object).astype(
            {"tag": str, "photographs": int}
        )

    def search(
        self, places: Places, text: str | None, like: Pictures, top: int, exclude: Iterable[str]
    ) -> "pd.DataFrame":
        library, scores = self.match(places, text, like, top, exclude)
        rows = np.argsort(-scores, kind="stable")[:top]
        table = _tabulate([(name, scores[row]) for row in rows for name in library.names[row]][:top])
        table.attrs["found"] = bool(like) or suggestion.seems_present(scores, library)
        if not table.attrs["found"]:
            log.warning("Nothing in the library looks like %r. These photographs are only the nearest.", text)
        return table

    def ask(self, name: str, library: Places, top: int | None = None, check: bool = False) -> "pd.DataFrame":
        """The 10 photographs whose answers would help the class most, the best first: `image` and `score`.

        With `check` they are a random sample of 30, which the model remembers. Their answers give `quality`.
        """
        self.state.require_gate("Asking")
        name = self.state.find_class(name)
        top = (30 if check else 10) if top is None else top
        _check_top(top)
        library = self.open_library(library)
        if check:
            model, rows, logits = draw_check(self.state, scoring.score_whole(self.predictor, library), name, top)
            self._become(model)
        else:
            rows, logits = ranking.choose_questions(self.teacher, self.predictor, name, library, top)
        return _tabulate([(library.names[row][0], expit(own)) for row, own in zip(rows, logits, strict=True)])

    def find_doubtful(self, name: str, library: Library, logits: np.ndarray) -> list[int]:
        """The rows that `ask` would list, given the class's logits."""
        return ranking.find_doubtful(self.teacher, self.state, name, library, logits)


def _tabulate(scores: list[tuple[str, float]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(scores, columns=["image", "score"], dtype=object).astype({"score": float})


def _parse_tag(text: str) -> tuple[str, ...]:
    levels = tuple(map(clean_name, text.split("|")))
    if not all(levels):
        raise DDPError(f"The tag {text!r} has an empty level. Write it as 'Animals|Dog'.")
    return levels


def _check_top(top: int) -> None:
    if top < 1:
        raise DDPError(f"The number of photographs to list should be at least 1, not {top}.")


def _warn_of_little_background(model: Model) -> None:
    if model.config.gate.enabled and model.has_little_background:
        log.warning(
            "The model knows only %d photographs, so it will tag many that show none of its classes. "
            "Give it %d or more of your ordinary photographs with --library FOLDER.",
            model.gate.get("images", 0),
            LITTLE,
        )
