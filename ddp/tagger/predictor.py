"""From features to margins and scores, for a stream of images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.base.numbers import logit
from ddp.compute.runtime import Runtime
from ddp.data.images import file_digest
from ddp.decide.rules.gated import SLOPE, before_prompts, gated_logit
from ddp.decide.scores import Scores, check_threshold
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.listing import Listings, stamp
from ddp.methods.gate.scores import gates_of
from ddp.methods.names import method as names
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.placement import Placement
from ddp.methods.prompts.scorer import margins
from ddp.readers.stream import Picture, read_batches
from ddp.tagger.model_file import ModelFile
from ddp.tagger.shelves import encoder_of, extractor_for
from ddp.teaching.evidence import key_of
from ddp.teaching.packed import Scorable
from ddp.teaching.photos import Photos
from ddp.teaching.scores import Taught

ANSWERED = 0.05  # the least logit, for or against, of a photograph whose answer the user gave


class Prediction(NamedTuple):
    margins: Tensor  # [B, C], NaN where screened and for a class without prompts
    logits: Tensor  # [B, C], of the scores


def no_prediction(features: Features) -> Prediction:
    """Of no classes."""
    nothing = features.values[:, 0, :0]
    return Prediction(nothing, nothing)


class TaughtLogits(nn.Module):
    def __init__(self, model: ModelFile, classes: Sequence[str], backbone: Backbone) -> None:
        super().__init__()
        memory = model.memory
        evidence = [memory.classes[name] for name in classes]
        self.scores = Taught(evidence, memory.vocabulary, backbone.image.head.patches_match_text)
        self.shift = memory.centre - model.config.gate.centre

    def forward(self, photos: Scorable) -> Tensor:
        return SLOPE * (self.scores(photos) + self.shift)


class Predictor:
    """A class is decided by its own detector if it has one, and otherwise by the gate and its prompts."""

    def __init__(self, model: ModelFile, backbone: Backbone, runtime: Runtime) -> None:
        if not model.classes:
            raise DDPError("The model has no classes. Give it one with `teach` or `learn`.")
        self.model = model
        self.runtime = runtime
        self.backbone = backbone
        config = model.config
        self.encoder = encoder_of(backbone, config)
        if model.bank.classes:
            self.scorer = BankScorer(Placement(self.encoder, config.prompts), model.bank, runtime)
        self.voters = nn.ModuleDict()  # all that the gated score has beside the prompts
        if config.gate.enabled and model.bank.classes:
            self.voters.update(gates_of(model.gate, config.gate))
            if model.names and config.names.enabled:
                self.voters["names"] = names.Method(config.names, backbone).scorer(model.names, runtime)
        self.voters.to(runtime.device)
        self.taught_classes = list(model.memory.taught) if config.gate.enabled else []
        self.taught = None
        if self.taught_classes:
            self.taught = TaughtLogits(model, self.taught_classes, backbone).to(runtime.device)
        self.binding = [model.evidence_of(name).binding if config.gate.enabled else {} for name in model.classes]
        shifts = [model.evidence_of(name).shift if config.gate.enabled else 0.0 for name in model.classes]
        self.shifts = torch.tensor(shifts, dtype=torch.float32, device=runtime.device)

    @cached_property
    def extractor(self) -> Extractor:
        return extractor_for(self.backbone, self.model.config, self.runtime)

    def gate(self, features: Features) -> Tensor | None:
        """The gated score before the prompts' vote."""
        scores = {name: voter(features) for name, voter in self.voters.items()}
        return before_prompts(scores, self.model.config.gate) if scores else None

    def logits(self, margin: Tensor, gate: Tensor | None) -> Tensor:
        if gate is None:
            return margin / self.model.decision["tau"]
        return gated_logit(margin, gate, self.model.config.gate, torch.tanh)

    def prompted(self, features: Features, screen: bool = False) -> Prediction:
        """Of the bank's classes."""
        if not self.model.bank.classes:
            return no_prediction(features)
        gate = self.gate(features)
        if not screen:
            s, _ = self.scorer(features)
        elif gate is None:
            raise DDPError("Screening needs the gate, and this model has gate.enabled=false.")
        else:
            s = self.scorer.screened(features, gate > self.model.config.gate.screen)
        margin = margins(s)
        votes = margin.nan_to_num(-torch.inf)  # unasked, the prompts vote no
        return Prediction(margin, self.logits(votes, gate))

    def with_taught(self, prompted: Prediction, features: Features) -> Prediction:
        """From the bank's classes to all of the model's, in its order and with their thresholds as moved."""
        if self.taught is None:
            return Prediction(prompted.margins, prompted.logits - self.shifts)
        own = self.taught(Photos.of(features.region_tokens))
        margin = torch.cat([prompted.margins, torch.full_like(own, torch.nan)], 1)
        logits = torch.cat([prompted.logits, own], 1)
        in_bank = {name: column for column, name in enumerate(self.model.bank.classes)}
        in_own = {name: column for column, name in enumerate(self.taught_classes, len(in_bank))}
        margin_columns = list(map((in_own | in_bank).get, self.model.classes))
        logit_columns = list(map((in_bank | in_own).get, self.model.classes))
        return Prediction(margin[:, margin_columns], logits[:, logit_columns] - self.shifts)

    @torch.no_grad()
    def __call__(self, features: Features, screen: bool = False) -> Prediction:
        return self.with_taught(self.prompted(features, screen), features)

    def fetch(self, image: Path | Image.Image) -> list[Fetched]:
        """With the file's digest, by which an answered photograph is known."""
        digest = file_digest(image) if any(self.binding) and isinstance(image, Path) else None
        return self.extractor.fetcher.fetch(image, digest)

    def _indexed(self, listings: Listings, path: Path) -> list[Fetched] | None:
        """The same without reading the file, if it is as an index knows it."""
        if not self.encoder.regions:  # a long batch of patches would take too much memory
            return None
        return self.extractor.fetcher.stored(listings.digest(path, stamp(path)))

    def scores(
        self,
        images: list[str],
        fetched: Sequence[list[Fetched]],
        features: Features,
        prediction: Prediction,
        threshold: float | None = None,
        answers: bool = True,
    ) -> Scores:
        classes = self.model.classes
        margin = prediction.margins.numpy(force=True)
        logits = prediction.logits.numpy(force=True)
        decided = ~np.isnan(margin)
        decided[:, np.isin(classes, self.taught_classes)] = True
        given = self._answers(images, fetched, features) if answers else np.zeros_like(logits)
        logits = np.where(given, given * np.maximum(given * logits, ANSWERED), logits)
        above = decided & (logits > logit(threshold or self.model.decision["threshold"]))
        present = np.where(given, given > 0, above)
        return Scores(images, classes, margin, logits, torch.from_numpy(logits).sigmoid().numpy(), present, given)

    @torch.no_grad()
    def _answers(self, images: list[str], fetched: Sequence[list[Fetched]], features: Features) -> np.ndarray:
        """1 or −1 where the user has said whether a photograph shows a class, and otherwise 0."""
        given = np.zeros((len(images), len(self.binding)), np.float32)
        if any(self.binding):
            keys = [key_of(image[0].digest or "") for image in fetched]
            keys = self.model.memory.recogniser.find_keys(keys, features.tokens.summary.numpy(force=True), images)
            for column, answers in enumerate(self.binding):
                if not answers.keys().isdisjoint(keys):
                    given[:, column] = [2 * answers[key] - 1 if key in answers else 0 for key in keys]
        return given

    def stream(
        self,
        images: Iterable[Picture],
        screen: bool = False,
        threshold: float | None = None,
        on_error: Callable[[DDPError], None] | None = None,
        answers: bool = True,
        exclude: Iterable[str] = (),
    ) -> Iterator[Scores]:
        """An image that cannot be read goes to `on_error`, or else raises. Without `answers` the user's do not hold."""
        check_threshold(threshold)
        indexed = partial(self._indexed, Listings())
        batches = read_batches(images, self.fetch, self.runtime.batch_size, on_error, indexed, exclude=exclude)
        for paths, fetched in batches:
            features = self.extractor.features(fetched)
            yield self.scores(paths, fetched, features, self(features, screen), threshold, answers)
