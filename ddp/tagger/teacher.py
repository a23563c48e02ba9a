"""Changing a model by evidence: a background, answers and words go in, and a class's detector is fitted anew."""

import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.features.extractor import Extractor
from ddp.methods.gate.detectors import as_sums
from ddp.methods.gate.pair import joined
from ddp.tagger import presets
from ddp.tagger.examples import Examples
from ddp.tagger.library import Library, Places, open_library
from ddp.tagger.model_file import ModelFile
from ddp.tagger.shelves import index_extractor
from ddp.tagger.words import vocabulary_vectors, words_vector
from ddp.teaching.background import Background, general_sums, sums_of, with_sums
from ddp.teaching.detector import Summed
from ddp.teaching.fitting import Fitter
from ddp.teaching.packed import Scorable
from ddp.teaching.photos import Photos
from ddp.teaching.scores import WordShares

log = logging.getLogger(__name__)

LITTLE = 200  # photographs in the background
LONGEST_BURST = 50  # more photographs that all seem alike are of one kind, such as scans, and no near-duplicates
MOST_COUNTED = 100_000  # the background takes no library photographs beyond these


def background_size(model: ModelFile) -> float:
    return float(model.gate.get("images", 0))


def has_little_background(model: ModelFile) -> bool:
    return not model.memory.general and background_size(model) < LITTLE


def warn_of_little_background(model: ModelFile) -> None:
    if model.config.gate.enabled and has_little_background(model):
        log.warning(
            "The model knows only %d photographs, so it will tag many that show none of its classes. "
            "Give it %d or more of your ordinary photographs with --library FOLDER.",
            background_size(model),
            LITTLE,
        )


def with_general_background(model: ModelFile) -> ModelFile:
    """Where the model has little of its own, and one ships for its backbone."""
    weight = model.config.teaching.background
    if not (model.config.gate.enabled and has_little_background(model)):
        return model
    sums = [general_sums(spec, weight) for spec in model.backbones]
    if not all(sums):
        return model
    gate = with_sums(model.gate, joined(dict(zip(("gate", "partner"), sums, strict=False))))
    return replace(model, gate=gate, memory=replace(model.memory, general=weight))


def with_answers(
    model: ModelFile, name: str, answers: Mapping[bytes, bool], presumed: Container[bytes] = ()
) -> ModelFile:
    memory = model.memory.with_class(name, model.evidence_of(name).answered(answers, model.memory.photos, presumed))
    return replace(model, order=list(dict.fromkeys([*model.classes, name])), memory=memory)


def with_photos(model: ModelFile, examples: Examples, fitted: bool = True) -> ModelFile:
    """It knows their pictures from now on. It keeps their features only if they are to be `fitted`."""
    pictures = {key: example.picture for key, example in examples.items()}
    photos = {key: example.values for key, example in examples.items() if fitted}
    memory = model.memory
    memory = replace(memory, photos={**memory.photos, **photos}, pictures={**memory.pictures, **pictures})
    return replace(model, memory=memory.trimmed(model.config.teaching.examples))


def _summed(model: ModelFile, name: str, background: Background) -> Summed:
    if not model.evidence_of(name).from_sums:
        return Summed(0, background.mean_descriptor, background.mean_region, background.mean_region)
    row = model.bank.classes.index(name)
    own = as_sums({key: model.gate[f"class.{key}"][row] for key in ("positives", "features", "prototypes", "peaks")})
    count = float(own["positives"])
    return Summed(count, own["features"].float() / count, own["prototypes"].float(), own["peaks"].float())


class Teacher:
    """What teaching needs of a backbone. It keeps what is costly to compute from one change to the next."""

    def __init__(self, backbone: Backbone, config: Config, runtime: Runtime) -> None:
        self.backbone = backbone
        self.config = config  # for how images are encoded
        self.runtime = runtime
        self._background: tuple[np.ndarray, float, Background] | None = None

    @cached_property
    def extractor(self) -> Extractor:
        return replace(index_extractor(self.backbone, self.config, self.runtime), partner=None)

    def library(self, places: Places | Library, exclude: Iterable[str] = ()) -> Library:
        return open_library(places, self.extractor, exclude)

    def background(self, model: ModelFile) -> Background:
        gram = model.gate["gram"]
        ridge = model.config.gate.ridge
        kept = self._background  # read once, since another thread may replace it
        if kept is None or kept[0] is not gram or kept[1] != ridge:
            kept = self._background = gram, ridge, Background(model.gate, ridge)
        return kept[2]

    def distinct(self, model: ModelFile, photos: Photos) -> Tensor:
        """Whether each is no near-duplicate of one before it. It takes a background to tell."""
        if has_little_background(model):
            return torch.ones(len(photos), dtype=torch.bool)
        distinct = self.background(model).distinct(photos, LONGEST_BURST)
        if distinct.all():
            return distinct
        # Photographs of a kind that is new to the background, such as satellite tiles, all seem alike at first.
        widened = with_sums(model.gate, sums_of(photos[distinct]))
        return Background(widened, model.config.gate.ridge).distinct(photos)

    def with_background(self, model: ModelFile, keys: Sequence[bytes], photos: Scorable) -> ModelFile:
        """The main backbone's sums gain those of these different photographs that are new to them."""
        counted = model.memory.counted
        rows = [row for row, key in enumerate(keys) if key not in counted][: MOST_COUNTED - len(counted)]
        if not rows:
            return model
        new = photos[torch.tensor(rows)]
        gate = with_sums(model.gate, sums_of(new[self.distinct(model, new)]))
        memory = replace(model.memory, counted=counted.union(keys[row] for row in rows))
        return replace(model, gate=gate, memory=memory)

    def with_library(self, model: ModelFile, library: Library | None) -> ModelFile:
        return model if library is None else self.with_background(model, *library.sample)

    def vocabulary(self, model: ModelFile) -> np.ndarray:
        """The rivals of any words. A model keeps those that it first used."""
        if model.memory.vocabulary is not None:
            return model.memory.vocabulary
        return model.names["vocabulary"] if model.names else self._usual_vocabulary

    @cached_property
    def _usual_vocabulary(self) -> np.ndarray:
        return vocabulary_vectors(self.backbone)

    def with_words(self, model: ModelFile, name: str, description: str | None = None) -> ModelFile:
        """A class is known by its latest description, or else by its name. Without a text tower it has no words."""
        evidence = model.evidence_of(name)
        if not self.backbone.spec.text or (description is None and evidence.words is not None):
            return model
        words = name if description is None else description
        if evidence.words not in (None, words):
            evidence = evidence.without_library()
        evidence = replace(evidence, words=words, vector=words_vector(self.backbone, words))
        memory = replace(model.memory.with_class(name, evidence), vocabulary=self.vocabulary(model))
        return replace(model, memory=memory)

    def _kept(self, model: ModelFile, keys: Sequence[bytes]) -> Photos:
        values = [model.memory.photos[key] for key in keys]
        return Photos.unpacked(np.array(values, np.int8).reshape(-1, *self.extractor.encoder.shape))

    def answered(self, model: ModelFile, name: str, answer: bool) -> Photos:
        """The class's examples, or its counter-examples, as far as they are kept."""
        return self._kept(model, model.evidence_of(name).choose(answer, model.memory.photos))

    def fitter(self, model: ModelFile, name: str) -> Fitter:
        """A presumed No that the other evidence contradicts takes no part: its photograph may show both classes."""
        evidence = model.evidence_of(name)
        keys = evidence.choose(False, model.memory.photos)
        fitter = self._fitter(model, name, self._kept(model, keys))
        if evidence.presumed.isdisjoint(keys):
            return fitter
        fit = fitter.as_asked()
        doubtful = torch.tensor([key in evidence.presumed for key in keys]) & (fit.no_scores > fit.threshold)
        return replace(fitter, no=fitter.no[~doubtful])

    def _fitter(self, model: ModelFile, name: str, no: Photos) -> Fitter:
        background = self.background(model)
        yes = self.answered(model, name, True)
        fitter = Fitter(background, model.config.gate.blend, yes, no, _summed(model, name, background))
        vector = model.evidence_of(name).vector
        if vector is not None and model.memory.vocabulary is not None:
            shares = WordShares(vector[None], model.memory.vocabulary, self.backbone.image.head.patches_match_text)
            return replace(fitter, shares=lambda photos: shares(photos)[:, 0])
        if not (yes or fitter.summed.count):
            raise DDPError(f"The class {name!r} would have no example. Give one with --like, or remove the class.")
        return fitter

    @torch.no_grad()
    def fitted(self, model: ModelFile, name: str, library: Library | None = None) -> ModelFile:
        """Without a library, what the last one showed still counts."""
        model = self.with_words(model, name)
        evidence = model.evidence_of(name)
        fitter = self.fitter(model, name)
        if library is not None:
            _, photos = library.sample
            keys = library.recognise(model.memory, library.sampled_rows, photos)
            unanswered = torch.tensor([key not in evidence.answers for key in keys])
            fit = fitter.fit(photos if unanswered.all() else photos.part(unanswered))
            evidence = replace(evidence, found=fit.outlines(), lacking=fit.lacking)
        elif evidence.found is not None:
            found = Photos.from_outlines(evidence.found, fitter.yes.regions.shape[1])
            fit = fitter.fit(found.apart_from(fitter.yes).apart_from(fitter.no), evidence.lacking)
        else:
            fit = fitter.fit()
        memory = model.memory.with_class(name, replace(evidence, detector=fit.arrays()))
        centre = memory.centre or presets.usual_centre(model.config.backbone.name, model.config.gate)
        return replace(model, memory=replace(memory, centre=centre))
