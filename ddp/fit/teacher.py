"""Teaching: answers, words and a library go into a class's record, and its detector is fitted anew."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ddp import presets
from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.fit.background import Background, sum_photos, with_sums
from ddp.fit.detector import PositiveSums
from ddp.fit.fitting import Fitter
from ddp.fit.words import WordShares, embed_words, load_vocabulary
from ddp.library.examples import Examples
from ddp.library.library import Library
from ddp.library.photos import Photos
from ddp.model.model import Model

log = logging.getLogger(__name__)

LONGEST_BURST = 50  # more photographs that all seem alike are of one kind, such as scans, and no near-duplicates
MOST_COUNTED = 100_000  # the background takes no library photographs beyond these
LACKING = "The library seems to have no unanswered photograph of %r, so its threshold is strict."


def keep_examples(model: Model, examples: Examples, with_features: bool = True) -> Model:
    """It knows their pictures from now on. Only those whose features it keeps take part in a fit."""
    pictures = {key: example.picture for key, example in examples.items()}
    return model.with_photos(pictures, {key: example.values for key, example in examples.items() if with_features})


def _rekey_examples(model: Model, examples: Examples, opposed: Examples) -> Examples:
    """A picture that the model knows gets its key there, unless another file of it has just got the other answer."""
    disputed = {example.digest for example in opposed.values()}
    return {
        key if example.digest in disputed else model.recogniser.find_key(key, example.picture): example
        for key, example in examples.items()
    }


def _read_sums(model: Model, name: str, background: Background) -> PositiveSums:
    if not model.records[name].from_sums:
        return PositiveSums(0, background.mean_descriptor, background.mean_region, background.mean_region)
    row = model.bank.classes.index(name)
    count = model.count_positives(name)
    own = {key: torch.tensor(model.gate[f"class.{key}"][row]).float() for key in ("features", "prototypes", "peaks")}
    return PositiveSums(count, own["features"] / count, own["prototypes"], own["peaks"])


class Teacher:
    """Each method gives a new model. What is costly to compute is kept from one change to the next."""

    def __init__(self, backbone: Backbone, shape: tuple[int, int]) -> None:
        self.backbone = backbone
        self.shape = shape  # of a photograph's features
        self._background: tuple[np.ndarray, float, Background] | None = None
        self._joined: tuple[np.ndarray | None, Library, Model] | None = None

    def teach(
        self, model: Model, name: str, words: str | None, yes: Examples, no: Examples, library: Library | None
    ) -> Model:
        yes, no = _rekey_examples(model, yes, no), _rekey_examples(model, no, yes)
        given = yes | no
        model = self.add_library(model, library)
        if given and model.has_little_background:
            values = np.stack([example.values for example in given.values()])
            model = self._add_to_background(model, list(given), Photos.unpack(values))
        record = model.records.get(name)
        if record and record.lacking and model.counted & (yes.keys() - record.answers.keys()):
            model = model.with_record(name, record.without_library())  # the library has the class after all
        model = model.with_answers(name, dict.fromkeys(yes, True) | dict.fromkeys(no, False))
        return self.fit_class(self.add_words(keep_examples(model, given), name, words), name, library)

    def prepare_background(self, model: Model) -> Background:
        gram = model.gate["gram"]
        ridge = model.config.gate.ridge
        kept = self._background  # read once, since another thread may replace it
        if kept is None or kept[0] is not gram or kept[1] != ridge:
            kept = self._background = gram, ridge, Background(model.gate, ridge)
        return kept[2]

    def find_distinct(self, model: Model, photos: Photos) -> Tensor:
        """Whether each is no near-duplicate of one before it. It takes a background to tell."""
        if model.has_little_background:
            return torch.ones(len(photos), dtype=torch.bool)
        distinct = self.prepare_background(model).find_distinct(photos, LONGEST_BURST)
        if distinct.all():
            return distinct
        # Photographs of a kind that is new to the background, such as satellite tiles, all seem alike at first.
        widened = with_sums(model.gate, sum_photos(photos[distinct]))
        return Background(widened, model.config.gate.ridge).find_distinct(photos)

    def _add_to_background(self, model: Model, keys: Sequence[bytes], photos: Photos) -> Model:
        """The main backbone's sums gain those of these different photographs that are new to them."""
        rows = [row for row, key in enumerate(keys) if key not in model.counted][: MOST_COUNTED - len(model.counted)]
        if not rows:
            return model
        new = photos[torch.tensor(rows)]
        gate = with_sums(model.gate, sum_photos(new[self.find_distinct(model, new)]))
        return replace(model, gate=gate, counted=model.counted.union(keys[row] for row in rows))

    def add_library(self, model: Model, library: Library | None) -> Model:
        """Its sample joins the background. That takes seconds, which a search and the next teaching share."""
        if library is None:
            return model
        gram = model.gate.get("gram")
        kept = self._joined
        if kept is None or kept[0] is not gram or kept[1] is not library:
            joined = self._add_to_background(model, library.sample.keys, library.sample.photos)
            kept = self._joined = gram, library, joined
        sums = {name: array for name, array in kept[2].gate.items() if "class." not in name}
        return replace(model, gate=model.gate | sums, counted=kept[2].counted)

    @cached_property
    def _usual_vocabulary(self) -> np.ndarray:
        return load_vocabulary(self.backbone)

    def choose_vocabulary(self, model: Model) -> np.ndarray:
        """The rivals of any words. A model keeps those that it first used."""
        if model.vocabulary is not None:
            return model.vocabulary
        return model.names["vocabulary"] if model.names else self._usual_vocabulary

    def build_shares(self, model: Model, vector: np.ndarray) -> WordShares:
        return WordShares(vector[None], self.choose_vocabulary(model), self.backbone.image.head.patches_match_text)

    def add_words(self, model: Model, name: str, description: str | None = None) -> Model:
        """A class is known by its latest description, or else by its name. Without a text tower it has no words."""
        record = model.records[name]
        if not self.backbone.spec.text or (description is None and record.words is not None):
            return model
        words = name if description is None else description
        if record.words not in (None, words):
            record = record.without_library()
        record = replace(record, words=words, vector=embed_words(self.backbone, words))
        return replace(model.with_record(name, record), vocabulary=self.choose_vocabulary(model))

    def read_photos(self, model: Model, keys: Collection[bytes]) -> Photos:
        return Photos.unpack(np.array([model.photos[key] for key in keys], np.int8).reshape(-1, *self.shape))

    def build_fitter(self, model: Model, name: str) -> Fitter:
        """A presumed No that the other evidence contradicts takes no part: its photograph may show both classes."""
        record = model.records[name]
        background = self.prepare_background(model)
        no_keys = record.choose(False, model.photos)
        yes, no = (self.read_photos(model, keys) for keys in (record.choose(True, model.photos), no_keys))
        fitter = Fitter(background, model.config.gate.blend, yes, no, _read_sums(model, name, background))
        if record.vector is not None:
            shares = self.build_shares(model, record.vector)
            fitter = replace(fitter, shares=lambda photos: shares(photos)[:, 0])
        elif not (yes or fitter.summed.count):
            raise DDPError(f"The class {name!r} would have no example. Give one with --like, or remove the class.")
        if record.presumed.isdisjoint(no_keys):
            return fitter
        fit = fitter.fit_as_given()
        doubtful = torch.tensor([key in record.presumed for key in no_keys]) & (fit.no_scores > fit.threshold)
        return replace(fitter, no=no[~doubtful])

    @torch.no_grad()
    def fit_class(self, model: Model, name: str, library: Library | None = None) -> Model:
        """Without a library, what the last one showed still counts."""
        model = self.add_words(model, name)
        record = model.records[name]
        fitter = self.build_fitter(model, name)
        if library is not None:
            photos = library.sample.photos
            unanswered = torch.tensor([key not in record.answers for key in library.sample.recognise(model.recogniser)])
            fit = fitter.fit(photos if unanswered.all() else photos[unanswered])
            outlines = fit.found.outline(fit.detector.u) if fit.found else None
            record = replace(record, found=outlines, lacking=fit.lacking)
            if fit.lacking:
                log.warning(LACKING, name)
        elif record.found is not None:
            found = Photos.from_outlines(record.found, self.shape[0] - 1)
            fit = fitter.fit(found.exclude(fitter.yes).exclude(fitter.no), record.lacking)
        else:
            fit = fitter.fit()
        centre = model.centre or presets.choose_centre(model.config.backbone.name, model.config.gate)
        return replace(model.with_record(name, replace(record, detector=fit.pack_detector())), centre=centre)
