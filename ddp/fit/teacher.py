"""Teaching: answers, words and a library go into a class's record, and its detector is fitted anew."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from ddp import presets
from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.fit.background import Background, sum_photos, with_sums
from ddp.fit.constants import Constants
from ddp.fit.fitting import fit_detector, keep_tags
from ddp.fit.guess import Guess, means_examples
from ddp.fit.vocabulary import Vocabulary, load_vocabulary
from ddp.fit.words import Name, embed_words
from ddp.library.examples import Examples
from ddp.library.library import Library
from ddp.library.photos import Photos
from ddp.model.model import Model

log = logging.getLogger(__name__)

LONGEST_BURST = 50  # more photographs that all seem alike are of one kind, such as scans, and no near-duplicates
MOST_CORRECTIONS = 10  # more Yes at once, with no No, were picked as examples and not from the class's doubts
MOST_COUNTED = 100_000  # the background takes no library photographs beyond these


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


class Teacher:
    """Each method gives a new model. What is costly to compute is kept from one change to the next."""

    def __init__(self, backbone: Backbone, shape: tuple[int, int]) -> None:
        self.backbone = backbone
        self.shape = shape  # of a photograph's features
        self.constants = Constants()
        self.embed_words = lru_cache(partial(embed_words, backbone))
        self._share = lru_cache(1)(self._share_anew)
        self._background: tuple[np.ndarray, tuple[float, float], Background] | None = None
        self._joined: tuple[np.ndarray | None, Library, Model] | None = None

    def teach(
        self, model: Model, name: str, words: str | None, yes: Examples, no: Examples, library: Library | None
    ) -> Model:
        yes, no = _rekey_examples(model, yes, no), _rekey_examples(model, no, yes)
        given = yes | no
        only_yes = bool(yes and not no and words is None and name in model.list_classes("detector"))
        model = self.add_library(model, library)
        if given and model.has_little_background:
            values = np.stack([example.values for example in given.values()])
            model = self._add_to_background(model, list(given), Photos.unpack(values))
        are_corrections = name in model.classes and (bool(no) or len(yes) <= MOST_CORRECTIONS)
        model = model.with_answers(name, dict.fromkeys(yes, True) | dict.fromkeys(no, False))
        if are_corrections:
            record = model.records[name]
            model = model.with_record(name, replace(record, corrections=record.corrections.union(yes)))
        return self.fit_class(self.add_words(keep_examples(model, given), name, words), name, library, only_yes)

    def prepare_background(self, model: Model) -> Background:
        gram = model.gate["gram"]
        ridges = self.constants.ridge, self.constants.shrinkage
        kept = self._background  # read once, since another thread may replace it
        if kept is None or kept[0] is not gram or kept[1] != ridges:
            kept = self._background = gram, ridges, Background(model.gate, *ridges)
        return kept[2]

    def find_distinct(self, model: Model, photos: Photos) -> Tensor:
        """Whether each is no near-duplicate of one before it. It takes a background to tell."""
        if model.has_little_background:
            return torch.ones(len(photos), dtype=torch.bool)
        distinct = self.prepare_background(model).find_distinct(photos, LONGEST_BURST)
        if distinct.all():
            return distinct
        # Photographs of a kind that is new to the background, such as satellite tiles, all seem alike at first.
        wholes = Photos(photos.descriptors, photos.summaries[:, None])  # regions play no part in this
        widened = with_sums(model.gate, sum_photos(wholes[distinct]))
        return Background(widened, self.constants.ridge, self.constants.shrinkage).find_distinct(photos)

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
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.backbone)

    def find_words(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For packing a library: the general words, and all words."""
        if not self.backbone.spec.text:
            return None
        return self.vocabulary.general, np.concatenate([self.vocabulary.general, self.vocabulary.nouns.numpy()])

    def choose_general_words(self, model: Model) -> np.ndarray:
        """A model keeps those that it first used."""
        if model.vocabulary is not None:
            return model.vocabulary
        return model.names["vocabulary"] if model.names else self.vocabulary.general

    def find_rivals(self, general: np.ndarray, vector: np.ndarray) -> Name:
        with_regions = self.backbone.image.head.patches_match_text
        return Name(vector, self.vocabulary, general, with_regions, self.constants)

    def add_words(self, model: Model, name: str, description: str | None = None) -> Model:
        """A class is known by its latest description, or else by its name. Without a text tower it has no words."""
        record = model.records[name]
        if not self.backbone.spec.text or (description is None and record.words is not None):
            return model
        words = name if description is None else description
        if record.words not in (None, words):
            record = replace(record, found=None)
        record = replace(record, words=words, vector=self.embed_words(words))
        return replace(model.with_record(name, record), vocabulary=self.choose_general_words(model))

    def read_photos(self, model: Model, keys: Collection[bytes]) -> Photos:
        return Photos.unpack(np.array([model.photos[key] for key in keys], np.int8).reshape(-1, *self.shape))

    def _read_examples(self, model: Model, name: str) -> tuple[Photos, Tensor]:
        """With the number of photographs for which each stands. The positives in the gate's sums give their mean."""
        record = model.records[name]
        yes = self.read_photos(model, record.choose(True, model.photos))
        if not record.from_sums:
            return yes, torch.ones(len(yes))
        row = model.bank.classes.index(name)
        count = model.count_positives(name)
        features, peak = (torch.tensor(model.gate[key][row]).float() for key in ("class.features", "class.peaks"))
        mean = Photos(features[None] / count, peak.expand(1, self.shape[0] - 1, -1))
        return Photos.join([yes, mean]), torch.tensor([1] * len(yes) + [count])

    def _share_anew(self, sample: Library, vector: bytes, general: bytes, constants: Constants) -> Tensor:
        """Its arguments are all that decides it, and so the key of its cache."""
        words = np.frombuffer(general, np.float32).reshape(-1, self.shape[1])
        photos = sample.add_totals(np.arange(len(sample)), sample.photos, words)
        return self.find_rivals(words, np.frombuffer(vector, np.float32)).shares(photos)[:, 0]

    def read_unanswered(self, model: Model, name: str, library: Library) -> tuple[Photos, Tensor | None]:
        """Of the library's sample, with the shares of the class's words, which no answer changes."""
        record, sample = model.records[name], library.sample
        is_new = torch.tensor([key not in record.answers for key in sample.recognise(model.recogniser)])
        if record.vector is None:
            return sample.photos[is_new], None
        general = self.choose_general_words(model).tobytes()
        return sample.photos[is_new], self._share(sample, record.vector.tobytes(), general, self.constants)[is_new]

    def make_guess(
        self,
        model: Model,
        name: str,
        unanswered: Photos | None = None,
        shares: Tensor | None = None,
        is_query: bool = False,
    ) -> Guess:
        """The words of a query are trusted, and so are those from which alone a class began."""
        record = model.records[name]
        vector = record.vector
        yes, counts = self._read_examples(model, name)
        if vector is None and not yes:
            raise DDPError(f"The class {name!r} would have no example. Give one with --like, or remove the class.")
        words = None if vector is None else self.find_rivals(self.choose_general_words(model), vector)
        is_trusted = is_query or record.corrections.issuperset(key for key, own in record.answers.items() if own)
        if words and not means_examples(words, yes, is_trusted, self.constants):
            words = None
        return Guess(self.prepare_background(model), yes, counts, words, unanswered or yes[:0], self.constants, shares)

    @torch.no_grad()
    def fit_class(
        self, model: Model, name: str, library: Library | None = None, only_yes: bool = False, quietly: bool = False
    ) -> Model:
        """Without a library, what the class remembers of the last one stands in."""
        model = self.add_words(model, name)
        record = model.records[name]
        no_keys = record.choose(False, model.photos)
        no = self.read_photos(model, no_keys)
        unanswered = shares = None
        if library is not None:
            unanswered, shares = self.read_unanswered(model, name, library)
        elif record.found is not None:
            answered = Photos.join([self.read_photos(model, record.choose(True, model.photos)), no])
            unanswered = Photos.from_outlines(record.found, self.shape[0] - 1).exclude(answered)
        guess = self.make_guess(model, name, unanswered, shares).grow(bool(record.detector.get("has_grown")))
        yes_keys = record.choose(True, model.photos)
        is_asked = [key in record.corrections for key in yes_keys] + [False] * record.from_sums
        is_asked += [key not in record.presumed for key in no_keys]
        fit = fit_detector(
            guess, no, torch.tensor(is_asked, dtype=torch.bool), record.coverage if library is None else 1
        )
        logits = fit.held_out.tolist()
        held_out = dict(zip(yes_keys, logits, strict=False)) | dict(zip(no_keys[::-1], logits[::-1], strict=False))
        detector = fit.detector
        if only_yes and record.found is not None:
            detector = keep_tags(guess, record.detector, detector, record.shift)
        checks = {key: held_out.get(key, logit) for key, logit in record.checks.items()}
        record = replace(record, detector=detector, checks=checks)
        if library is not None:
            outlines = fit.remembered.outline(guess.likeness.u) if fit.remembered else None
            record = replace(record, found=outlines, coverage=fit.coverage)
            if not (fit.tagged or quietly):
                log.warning("The library seems to have no unanswered photograph of %r.", name)
        config = model.config
        centre = model.centre or presets.choose_centre(config.backbone.name, config.gate, config.names.enabled)
        return replace(model.with_record(name, record), centre=centre)
