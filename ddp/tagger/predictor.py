"""From features to margins and logits, which the model's policy then turns into tags."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError, fail
from ddp.compute.runtime import Runtime
from ddp.data.images import digest_image
from ddp.decide.rules.gated import add_names, add_prompts
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.features.fetching import Fetched
from ddp.features.listing import Listings, read_stamp
from ddp.fit.scores import TaughtScorer
from ddp.library.extractors import choose_model_encoder, open_model_extractor
from ddp.library.photos import Photos
from ddp.library.pictures import make_key, sketch_summaries
from ddp.methods.gate.detectors import build_gates
from ddp.methods.names import method as names
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.placement import Placement
from ddp.model.model import Model
from ddp.model.policy import Policy, Scores, check_threshold
from ddp.paper.scorer import compute_margins
from ddp.readers.stream import Picture, read_batches


class Prediction(NamedTuple):
    margins: Tensor  # [B, C], NaN where screened and for a class without prompts
    logits: Tensor  # [B, C], before the policy


class Predictor:
    """Each part is built when it is first needed."""

    def __init__(self, model: Model, backbone: Backbone, runtime: Runtime) -> None:
        self.model = model
        self.backbone = backbone
        self.runtime = runtime
        self.encoder = choose_model_encoder(backbone, model.config)
        self.policy = Policy(model)
        self.taught_classes = model.list_classes("detector")

    @cached_property
    def extractor(self) -> Extractor:
        return open_model_extractor(self.backbone, self.model.config, self.runtime)

    @cached_property
    def prompts(self) -> BankScorer:
        return BankScorer(Placement(self.encoder, self.model.config.prompts), self.model.bank, self.runtime)

    @cached_property
    def voters(self) -> nn.ModuleDict:
        """All that the gated score has beside the prompts."""
        model = self.model
        voters = nn.ModuleDict()
        if model.config.gate.enabled and model.bank.classes:
            voters.update(build_gates(model.gate, model.config.gate))
            if model.names and model.config.names.enabled:
                voters["names"] = names.Method(model.config.names, self.backbone).scorer(model.names, self.runtime)
        return voters.to(self.runtime.device)

    @cached_property
    def detectors(self) -> TaughtScorer | None:
        classes = self.taught_classes
        return TaughtScorer(self.model, classes, self.backbone).to(self.runtime.device) if classes else None

    def _predict_bank(self, features: Features, screen: bool, at_once: bool) -> Prediction:
        config = self.model.config.gate
        votes = {name: voter(features) for name, voter in self.voters.items()}
        gate = add_names(votes, config) if votes else None
        if not screen:
            s = self.prompts.score_at_once(features) if at_once else self.prompts(features)[0]
        elif gate is None:
            raise DDPError("Screening needs the gate, and this model has gate.enabled=false.")
        else:
            s = self.prompts.score_screened(features, gate > config.screen)
        margins = compute_margins(s)
        if gate is None:
            return Prediction(margins, margins / self.model.decision["tau"])
        vote = margins.nan_to_num(-torch.inf) if screen else margins  # unasked, the prompts vote no
        return Prediction(margins, add_prompts(vote, gate, config, torch.tanh))

    @torch.no_grad()
    def __call__(self, features: Features, screen: bool = False, at_once: bool = False) -> Prediction:
        """`at_once` forms no chunks, which would depend on the batch size."""
        model = self.model
        parts = [self._predict_bank(features, screen, at_once)] if model.bank.classes else []
        if self.detectors:
            logits = self.detectors(Photos.from_tokens(features.region_tokens))
            parts.append(Prediction(torch.full_like(logits, torch.nan), logits))
        margins, logits = (torch.cat(arrays, 1) for arrays in zip(*parts, strict=True))
        in_bank = {name: column for column, name in enumerate(model.bank.classes)}
        in_taught = {name: column for column, name in enumerate(self.taught_classes, len(in_bank))}
        margin_columns = list(map((in_taught | in_bank).get, model.classes))
        logit_columns = list(map((in_bank | in_taught).get, model.classes))
        return Prediction(margins[:, margin_columns], logits[:, logit_columns])

    @torch.no_grad()
    def _recognise(self, images: list[str], fetched: Sequence[list[Fetched]], features: Features) -> list[bytes]:
        keys = [make_key(image[0].digest or "") for image in fetched]
        if not self.model.pictures:
            return keys
        return self.model.recogniser.find_keys(
            keys, sketch_summaries(features.tokens.summary.numpy(force=True)), images
        )

    def stream(
        self,
        images: Iterable[Picture],
        screen: bool = False,
        threshold: float | None = None,
        on_error: Callable[[DDPError], None] = fail,
        answers: bool = True,
    ) -> Iterator[Scores]:
        """An image that cannot be read goes to `on_error`, or else raises.

        Without `answers`, the user's answers do not overrule the scores.
        """
        self.model.require_classes()
        check_threshold(threshold)
        fetcher = self.extractor.fetcher
        listings = Listings()
        answers = answers and bool(self.policy.answers[0])

        def fetch(image: Path | Image.Image) -> list[Fetched]:
            return fetcher.fetch(image, digest_image(image) if answers and isinstance(image, Path) else None)

        def fetch_indexed(path: Path) -> list[Fetched] | None:
            """Without reading the file. A long batch of patches would take too much memory."""
            return fetcher.stored(listings.digest(path, read_stamp(path))) if self.encoder.regions else None

        batch_size = self.runtime.batch_size
        for paths, fetched in read_batches(images, fetch, batch_size, on_error, fetch_indexed):
            features = self.extractor.features(fetched)
            margins, logits = (array.numpy(force=True) for array in self(features, screen))
            keys = self._recognise(paths, fetched, features) if answers else [b""] * len(paths)
            yield self.policy.decide(paths, keys, logits, margins, threshold)
