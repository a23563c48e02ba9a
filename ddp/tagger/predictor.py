"""From features to margins and scores, for a stream of images."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.decide.rules.gated import before_prompts, gated_logit
from ddp.decide.rules.pcd import logit
from ddp.decide.scores import Scores, check_threshold
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.methods.gate.scores import gates_of
from ddp.methods.names import method as names
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.placement import Placement
from ddp.methods.prompts.scorer import margins
from ddp.readers.stream import Picture, read_batches
from ddp.tagger.model_file import ModelFile
from ddp.tagger.shelves import encoder_of, extractor_for


class Prediction(NamedTuple):
    margins: Tensor  # [B, C], NaN where screened
    logits: Tensor  # [B, C], of the scores
    maps: Tensor | None  # [B, C, rows, columns]: each class's activation map, unless screened


class Predictor:
    def __init__(self, model: ModelFile, backbone: Backbone, runtime: Runtime) -> None:
        self.model = model
        self.runtime = runtime
        self.backbone = backbone
        config = model.config
        self.encoder = encoder_of(backbone, config)
        self.scorer = BankScorer(Placement(self.encoder, config.prompts), model.bank, runtime)
        self.voters = nn.ModuleDict()  # all that the gated score has beside the prompts
        if config.gate.enabled:
            self.voters.update(gates_of(model.gate, config.gate))
            if model.names and config.names.enabled:
                self.voters["names"] = names.Method(config.names, backbone).scorer(model.names, runtime)
        self.voters.to(runtime.device)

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

    @torch.no_grad()
    def __call__(self, features: Features, screen: bool = False) -> Prediction:
        gate = self.gate(features)
        maps = None
        if not screen:
            s, maps = self.scorer(features)
        elif gate is None:
            raise DDPError("Screening needs the gate, and this model has gate.enabled=false.")
        else:
            s = self.scorer.screened(features, gate > self.model.config.gate.screen)
        margin = margins(s)
        votes = margin.nan_to_num(-torch.inf)  # unasked, the prompts vote no
        return Prediction(margin, self.logits(votes, gate), maps)

    def decided(self, images: list[str], prediction: Prediction, threshold: float | None = None) -> Scores:
        margin = prediction.margins.numpy(force=True)
        logits = prediction.logits.numpy(force=True)
        present = (logits > logit(threshold or self.model.decision["threshold"])) & ~np.isnan(margin)
        score = prediction.logits.sigmoid().numpy(force=True)
        return Scores(images, self.model.bank.classes, margin, logits, score, present)

    def stream(
        self,
        images: Iterable[Picture],
        screen: bool = False,
        threshold: float | None = None,
        on_error: Callable[[DDPError], None] | None = None,
    ) -> Iterator[Scores]:
        """An image that cannot be read goes to `on_error`, or else raises."""
        check_threshold(threshold)
        for paths, fetched in read_batches(images, self.extractor.fetcher.fetch, self.runtime.batch_size, on_error):
            yield self.decided(paths, self(self.extractor.features(fetched), screen), threshold)
