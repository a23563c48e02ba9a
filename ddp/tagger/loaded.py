"""A model in memory: its state, its file, and the backbone that it runs on."""

import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace as changed
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from ddp import presets
from ddp.backbone.load import load_checkpoints
from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.features.encoder import choose_index_encoder
from ddp.features.extractor import Extractor
from ddp.features.regions import choose_region_count
from ddp.fit.background import with_general_background
from ddp.fit.teacher import Teacher
from ddp.library.extractors import open_index_extractor
from ddp.library.files import FilesAhead, list_files
from ddp.library.indexer import Indexer, Places, open_library
from ddp.library.library import Library
from ddp.model import history
from ddp.model.container import read_checked, read_checksum
from ddp.model.file import unpack_model, write_model
from ddp.model.model import Model
from ddp.tagger.predictor import Predictor


class LoadedModel:
    """A change replaces its `state`, so a copy.copy of it stays as it was, and shares the loaded backbone."""

    def __init__(self, config: Config, state: Model | None = None, chose_regions: bool = True) -> None:
        self.config = config
        self.runtime = Runtime.of(config.runtime)
        self._state = state
        self._chose_regions = chose_regions
        self._checksums: dict[Path, str] = {}  # of each file as this model last read or wrote it

    @classmethod
    def create(cls, backbone: str, recipe: str, settings: Mapping[str, Any]) -> Self:
        chosen = {"backbone": presets.choose_backbone(backbone), **presets.choose_recipe(recipe)}
        chosen["gate"] = presets.choose_gate(backbone, chosen["names"].enabled)
        chosen["pcd"] = presets.choose_pcd(recipe, backbone)
        config = Config().updated({**chosen, "teaching.quick": True, **settings})
        config.check_loss()
        return cls(config, chose_regions="backbone.regions" in settings or "backbone" in settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str], settings: Mapping[str, Any]) -> Self:
        arrays, header = read_checked(Path(path))
        model = unpack_model(arrays, header)
        model = changed(model, config=model.config.updated({"backbone.image_size": model.backbone.image_size}))
        config = model.config.updated(settings)
        model.check_settings(config)
        tagger = cls(config, changed(model, config=config))
        tagger._checksums[Path(path).resolve()] = header["checksum"]
        return tagger

    def reload(self, path: Path, settings: Mapping[str, Any]) -> Self:
        """The model that the file holds now, on the backbone that is loaded already."""
        other = self.load(path, settings)
        ours, theirs = (
            [
                own.config.backbone.regions,
                own.config.backbone.tiles,
                *((spec.fingerprint, spec.image_size) for spec in own.state.backbones),
            ]
            for own in (self, other)
        )
        if ours != theirs:
            raise DDPError(f"{path.name} now holds a model on another backbone, or in other detail. Start again.")
        other.backbone, other.extractor, other.teacher = self.backbone, self.extractor, self.teacher
        return other

    @property
    def state(self) -> Model:
        if self._state is None:
            raise DDPError("The model has no classes yet. Call `teach` or `learn` first.")
        return self._state

    @property
    def classes(self) -> list[str]:
        return self._state.classes if self._state else []

    @property
    def tasks(self) -> list[list[str]]:
        return self._state.tasks if self._state else []

    @cached_property
    def backbone(self) -> Backbone:
        main, *others = load_checkpoints(self.config.backbone, self._state.backbones if self._state else [])
        return Backbone(main, self.runtime.device, self.runtime.dtype, *others)

    @cached_property
    def index_extractor(self) -> Extractor:
        """Of a library's features, on both backbones of A+B."""
        return open_index_extractor(self.backbone, self.config, self.runtime)

    @cached_property
    def extractor(self) -> Extractor:
        """The same, on the main backbone."""
        return changed(self.index_extractor, partner=None)

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(self.backbone, choose_index_encoder(self.backbone.image, self.config.backbone).shape)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.state, self.backbone, self.runtime)

    def _prepare(self, config: Config | None = None) -> Model:
        """What has been learned so far, or else what a new model starts from, under these settings."""
        config = (config or self.config).updated({"backbone.image_size": self.backbone.spec.image_size})
        partner = self.backbone.partner.spec if self.backbone.partner else None
        if self._state:
            self._state.check_settings(config)
            return changed(self._state, backbone=self.backbone.spec, partner=partner, config=config)
        if not (self._chose_regions or config.prompts.visual or config.train.augment):
            config = config.updated(
                {"backbone.regions": choose_region_count(self.backbone.image, config.backbone.tiles)}
            )
        return with_general_background(Model(self.backbone.spec, config, partner, secrets.token_hex(4)))

    def _become(self, model: Model) -> Self:
        self._state = model
        self.config = model.config
        vars(self).pop("predictor", None)
        return self

    def start(self) -> Self:
        """Load the backbone, and make a new model one that can be saved before it has a class."""
        _ = self.extractor, self.teacher  # which its copies then share
        return self._become(self._prepare())

    def open_library(self, places: Places, exclude: Iterable[str] = ()) -> Library:
        return open_library(places, self.extractor, exclude, self.teacher.find_words)

    def list_folder(self, folder: Path | FilesAhead, exclude: Iterable[str], quietly: bool) -> Indexer:
        """`folder` may have been listed ahead."""
        files = folder.files if isinstance(folder, FilesAhead) else list_files([folder], exclude)
        return Indexer(files, self.extractor, self.teacher.find_words, quietly)

    def prepare_library(self, library: Library) -> None:
        """Do ahead of time what makes the first teaching with this library slow."""
        self.teacher.prepare_background(self.teacher.add_library(self.state, library))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Whole or not at all, and `ddp undo` brings back the file that it replaces.

        It refuses a file that something else has changed since this model read or wrote it.
        """
        with history.lock(Path(path)) as target:
            known = self._checksums.get(target)
            if known and target.exists() and read_checksum(target) != known:
                raise DDPError(f"{path} has changed since it was loaded, and saving would lose that. Save elsewhere.")
            write = partial(write_model, self.state)
            self._checksums[target] = history.replace(target, write) if target.exists() else write(target)
