"""The model that `ddp.create` and `ddp.load` return."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace as changed
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ddp.backbone.load import load_checkpoints
from ddp.backbone.towers import Backbone
from ddp.base.checked import lock, read_checked
from ddp.base.errors import DDPError
from ddp.base.scratch import scratch_folder
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.data.scenario import ScenarioConfig
from ddp.decide.scores import COLUMNS
from ddp.features.regions import usual_regions
from ddp.methods.gate.pair import apart
from ddp.methods.prompts.bank import Bank
from ddp.methods.task import Task
from ddp.readers.config import DataConfig
from ddp.readers.stream import Pictures, several
from ddp.tagger import history, presets
from ddp.tagger.examples import read_examples
from ddp.tagger.finding import questions
from ddp.tagger.learning import methods_for, with_task
from ddp.tagger.lesson import read_lesson, require_negatives
from ddp.tagger.library import Library, Places
from ddp.tagger.model_file import ModelFile
from ddp.tagger.predictor import Predictor
from ddp.tagger.shelves import extractor_for, lesson_images
from ddp.tagger.teacher import Teacher, warn_of_little_background, with_general_background
from ddp.tagger.teaching import distinct_rows, refitted, renamed, require_gate, taught, with_lesson

if TYPE_CHECKING:
    import pandas as pd

# Old classes' margins depend on these, so they cannot change once a model has classes.
FIXED = {
    "prompts": ("text", "visual", "length", "blocks", "attach", "sharing", "polarity"),
    "train": ("augment",),
    "backbone": ("image_size", "regions"),
}


class Tagger:
    def __init__(self, config: Config, file: ModelFile | None = None, chose_regions: bool = True) -> None:
        self.config = config
        self.file = file
        self.runtime = Runtime.of(config.runtime)
        self._chose_regions = chose_regions
        self._checksums: dict[Path, str] = {}  # of each file as this model last read or wrote it

    @classmethod
    def create(cls, backbone: str, recipe: str, settings: Mapping[str, Any]) -> Self:
        config = Config().updated(
            {
                "backbone": presets.backbone(backbone),
                "gate": presets.gate(backbone),
                "pcd": presets.pcd(recipe, backbone),
                "teaching.quick": True,
                **presets.recipe(recipe),
                **settings,
            }
        )
        config.check_loss()
        return cls(config, chose_regions="backbone.regions" in settings or "backbone" in settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str], settings: Mapping[str, Any]) -> Self:
        arrays, header = read_checked(Path(path))
        file = ModelFile.of(arrays, header, Path(path))
        stored = file.config.updated({"backbone.image_size": file.backbone.image_size})
        config = stored.updated(settings)
        _check_fixed(stored, config, file)
        tagger = cls(config, changed(file, config=config))
        tagger._checksums[Path(path).resolve()] = header["checksum"]
        return tagger

    @property
    def classes(self) -> list[str]:
        return self.file.classes if self.file else []

    @property
    def tasks(self) -> list[list[str]]:
        return self.file.tasks if self.file else []

    @cached_property
    def backbone(self) -> Backbone:
        main, *others = load_checkpoints(self.config.backbone, self.file.backbones if self.file else [])
        return Backbone(main, self.runtime.device, self.runtime.dtype, *others)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self._learned(), self.backbone, self.runtime)

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(self.backbone, self.config, self.runtime)

    def current(self, config: Config | None = None) -> ModelFile:
        """What has been learned so far, or else what a new model starts from, under these settings."""
        config = (config or self.config).updated({"backbone.image_size": self.backbone.spec.image_size})
        spec = self.backbone.spec
        partner = self.backbone.partner.spec if self.backbone.partner else None
        if self.file:
            return changed(self.file, backbone=spec, partner=partner, config=config)
        if not (self._chose_regions or config.prompts.visual or config.train.augment):
            config = config.updated({"backbone.regions": usual_regions(self.backbone.image)})
        return with_general_background(ModelFile(spec, config, Bank(), partner=partner, identity=secrets.token_hex(4)))

    def _become(self, file: ModelFile) -> Self:
        self.file = file
        self.config = file.config
        vars(self).pop("predictor", None)
        return self

    def learn(
        self,
        data: str | os.PathLike[str],
        classes: Sequence[str] | None = None,
        replace: bool = False,
        settings: Mapping[str, Any] | None = None,
        add: bool = False,
        library: Places | Library | None = None,
    ) -> Self:
        """Add the data's new classes, or those in `classes`, as one task.

        `replace` learns known classes anew, and `add` improves them. `library` has unlabelled photographs.
        """
        config = self._config_for(data, classes, settings or {})
        with scratch_folder() as scratch:
            lesson = read_lesson(config, self.classes, replace, add, scratch)
            model = self.current(config).without(lesson.new)
            if library is not None or lesson.data.classes != lesson.new:
                require_gate(model, "Learning from a library, or more of a known class,")
                model = with_general_background(model)
            last_sums = apart(model.gate).get("partner" if model.partner else "gate")
            if library is None and not (last_sums and config.gate.enabled):
                require_negatives(lesson.data)
            methods = methods_for(model, self.backbone)
            with lesson_images(extractor_for(self.backbone, model.config, self.runtime), lesson.data.paths) as images:
                indexed = None if library is None else self.teacher.library(library)
                if lesson.new:
                    labels = lesson.data.columns(lesson.new).labels
                    rows = distinct_rows(self.teacher, model, labels, images)
                    task = Task(lesson.new, images, rows, labels[rows], self.runtime, model.bank.tasks)
                    model = with_task(model, task, methods)
                model = model.with_trained(Library(images).keys)
                if config.gate.enabled:
                    model = self.teacher.with_library(with_lesson(self.teacher, model, lesson, images), indexed)
                    model = refitted(self.teacher, model, lesson, indexed)
        warn_of_little_background(model)
        return self._become(model)

    def _config_for(
        self, data: str | os.PathLike[str], classes: Sequence[str] | None, settings: Mapping[str, Any]
    ) -> Config:
        source = DataConfig.parse(
            {"path": os.fspath(data), "classes": [classes] if isinstance(classes, str) else classes}
        )
        config = self.config.updated({"data": source, "scenario": ScenarioConfig(), **settings})
        if (config.backbone, config.runtime) != (self.config.backbone, self.config.runtime):
            raise DDPError("Give `backbone` and `runtime` settings to ddp.create or ddp.load.")
        if config.teaching.quick != self.config.teaching.quick:
            raise DDPError("Give teaching.quick to ddp.create or ddp.load.")
        if config.prompts.sharing == "global" or config.runtime.processes * config.runtime.nodes > 1:
            raise DDPError("prompts.sharing=global and several processes are for the pipeline, not for `learn`.")
        if self.file:
            _check_fixed(self.config, config, self.file)
        config.check_loss()
        return config

    def teach(
        self,
        name: str,
        describe: str | None = None,
        like: Pictures = (),
        unlike: Pictures = (),
        library: Places | Library | None = None,
    ) -> Self:
        """Make a class from its name or a description, from examples, or from both. A class that exists is added to."""
        yes = read_examples(like, self.teacher.extractor)
        no = read_examples(unlike, self.teacher.extractor)
        model = taught(self.teacher, self.current(), name, describe, yes, no, library)
        warn_of_little_background(model)
        return self._become(model)

    def ask(self, name: str, library: Places | Library, top: int = 10) -> "pd.DataFrame":
        """The photographs whose answers would help the class most, the best first: `image` and `score`."""
        model = self._learned()
        require_gate(model, "Asking")
        name = model.known(name)
        return questions(self.teacher, self.predictor, name, library, top)

    def rename(self, old: str, new: str, library: Places | Library | None = None) -> Self:
        """A class that is known only by its name then looks for the new one, and learns from `library` anew."""
        return self._become(renamed(lambda: self.teacher, self._learned(), old, new, library))

    def remove(self, name: str) -> Self:
        model = self._learned()
        return self._become(model.without([model.known(name)]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Whole or not at all, and `ddp undo` brings back the file that it replaces.

        It refuses a file that something else has changed since this model read or wrote it.
        """
        with lock(Path(path)) as target:
            known = self._checksums.get(target)
            if known and target.exists() and read_checked(target)[1]["checksum"] != known:
                raise DDPError(f"{path} has changed since it was loaded, and saving would lose that. Save elsewhere.")
            save = self._learned().save
            self._checksums[target] = history.replace(target, save) if target.exists() else save(target)

    def predict(self, images: Pictures, screen: bool = False, threshold: float | None = None) -> "pd.DataFrame":
        """A row for each image and class: `image`, `class`, `margin` (which may be NaN), `score` and `present`."""
        import pandas as pd

        batches = self.predictor.stream(several(images), screen, threshold)
        rows = [row for batch in batches for row in batch.rows(True)]
        return pd.DataFrame(rows, columns=list(COLUMNS)).astype({"margin": float, "score": float, "present": bool})

    def _learned(self) -> ModelFile:
        if self.file is None:
            raise DDPError("The model has no classes yet. Call `teach` or `learn` first.")
        return self.file


def _check_fixed(stored: Config, wanted: Config, file: ModelFile) -> None:
    for section, keys in FIXED.items():
        for key in keys:
            if (value := getattr(getattr(stored, section), key)) != getattr(getattr(wanted, section), key):
                raise DDPError(
                    f"This model was made with {section}.{key}={value}. Another value needs a new model file."
                )
    if not wanted.gate.enabled and file.classes != file.bank.classes:
        raise DDPError("gate.enabled=false leaves only the prompts, and a class that was taught has none.")
    if wanted.gate.enabled and file.classes and not file.gate:
        raise DDPError("This model was made with gate.enabled=false, so it has no statistics for a gate.")
