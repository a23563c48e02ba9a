"""The model that `ddp.create` and `ddp.load` return."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace as changed
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from PIL import Image

from ddp.backbone.load import load_checkpoints
from ddp.backbone.towers import Backbone
from ddp.base.checked import lock, read_checked
from ddp.base.errors import DDPError
from ddp.base.scratch import scratch_folder
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.data.scenario import ScenarioConfig
from ddp.decide.scores import COLUMNS
from ddp.methods.prompts.bank import Bank
from ddp.methods.task import Task
from ddp.readers.config import DataConfig
from ddp.readers.stream import Picture
from ddp.tagger import presets
from ddp.tagger.learning import methods_for, with_task
from ddp.tagger.lesson import read_lesson
from ddp.tagger.model_file import ModelFile
from ddp.tagger.predictor import Predictor
from ddp.tagger.shelves import extractor_for, lesson_images

if TYPE_CHECKING:
    import pandas as pd

# Old classes' margins depend on these, so they cannot change once a model has classes.
FIXED = {
    "prompts": ("text", "visual", "length", "blocks", "attach", "sharing", "polarity"),
    "train": ("augment",),
    "backbone": ("image_size", "regions"),
}


class Tagger:
    def __init__(self, config: Config, file: ModelFile | None = None) -> None:
        self.config = config
        self.file = file
        self.runtime = Runtime.of(config.runtime)
        self._checksums: dict[Path, str] = {}  # of each file as this model last read or wrote it

    @classmethod
    def create(cls, backbone: str, recipe: str, settings: Mapping[str, Any]) -> Self:
        config = Config().updated(
            {
                "backbone": presets.backbone(backbone),
                "gate": presets.gate(backbone),
                **presets.recipe(recipe),
                **settings,
            }
        )
        config.check_loss()
        return cls(config)

    @classmethod
    def load(cls, path: str | os.PathLike[str], settings: Mapping[str, Any]) -> Self:
        arrays, header = read_checked(Path(path))
        file = ModelFile.of(arrays, header)
        stored = file.config.updated({"backbone.image_size": file.backbone.image_size})
        config = stored.updated(settings)
        _check_fixed(stored, config, file)
        tagger = cls(config, changed(file, config=config))
        tagger._checksums[Path(path).resolve()] = header["checksum"]
        return tagger

    @property
    def classes(self) -> list[str]:
        return self.file.bank.classes if self.file else []

    @property
    def tasks(self) -> list[list[str]]:
        return [list(task) for task in self.file.bank.tasks] if self.file else []

    @cached_property
    def backbone(self) -> Backbone:
        main, *others = load_checkpoints(self.config.backbone, self.file.backbones if self.file else [])
        return Backbone(main, self.runtime.device, self.runtime.dtype, *others)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self._learned(), self.backbone, self.runtime)

    def learn(
        self,
        data: str | os.PathLike[str],
        classes: Sequence[str] | None = None,
        replace: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Add the data's new classes, or those in `classes`, as one task. `replace` learns known classes anew."""
        source = DataConfig.parse(
            {"path": os.fspath(data), "classes": [classes] if isinstance(classes, str) else classes}
        )
        config = self.config.updated({"data": source, "scenario": ScenarioConfig(), **(settings or {})})
        if (config.backbone, config.runtime) != (self.config.backbone, self.config.runtime):
            raise DDPError("Give `backbone` and `runtime` settings to ddp.create or ddp.load.")
        if config.prompts.sharing == "global" or config.runtime.processes * config.runtime.nodes > 1:
            raise DDPError("prompts.sharing=global and several processes are for the pipeline, not for `learn`.")
        if self.file:
            _check_fixed(self.config, config, self.file)
        config.check_loss()
        with scratch_folder() as scratch:
            lesson = read_lesson(config, self.classes, replace, scratch)
            spec = self.backbone.spec
            config = config.updated({"backbone.image_size": spec.image_size})
            earlier = self.file.without(lesson.classes) if self.file else ModelFile(spec, config, Bank())
            partner = self.backbone.partner.spec if self.backbone.partner else None
            before = changed(earlier, backbone=spec, partner=partner, config=config)
            methods = methods_for(before, self.backbone)
            with lesson_images(extractor_for(self.backbone, config, self.runtime), lesson.paths) as images:
                task = Task(lesson.classes, images, range(len(lesson)), lesson.labels, self.runtime, before.bank.tasks)
                self.file = with_task(before, task, methods)
        self.config = config
        vars(self).pop("predictor", None)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Whole or not at all. It refuses a file that something else has changed since this model read or wrote it."""
        with lock(Path(path)) as target:
            known = self._checksums.get(target)
            if known and target.exists() and read_checked(target)[1]["checksum"] != known:
                raise DDPError(f"{path} has changed since it was loaded, and saving would lose that. Save elsewhere.")
            self._checksums[target] = self._learned().save(target)

    def predict(
        self, images: Picture | Iterable[Picture], screen: bool = False, threshold: float | None = None
    ) -> "pd.DataFrame":
        """A row for each image and class: `image`, `class`, `margin` (NaN where screened), `score` and `present`."""
        import pandas as pd

        pictures = [images] if isinstance(images, str | os.PathLike | Image.Image) else images
        rows = [row for batch in self.predictor.stream(pictures, screen, threshold) for row in batch.rows(True)]
        return pd.DataFrame(rows, columns=list(COLUMNS)).astype({"margin": float, "score": float, "present": bool})

    def _learned(self) -> ModelFile:
        if self.file is None:
            raise DDPError("The model has no classes yet. Call `learn` first.")
        return self.file


def _check_fixed(stored: Config, wanted: Config, file: ModelFile) -> None:
    for section, keys in FIXED.items():
        for key in keys:
            if (value := getattr(getattr(stored, section), key)) != getattr(getattr(wanted, section), key):
                raise DDPError(
                    f"This model was made with {section}.{key}={value}. Another value needs a new model file."
                )
    if wanted.gate.enabled and not file.gate:
        raise DDPError("This model was made with gate.enabled=false, so it has no statistics for a gate.")
