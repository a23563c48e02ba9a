"""From pixels to margins and scores, for a stream of images."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.compute.runtime import Runtime
from ddp.decide.gated import gated_logit
from ddp.decide.pcd import logit
from ddp.decide.scores import Scores, check_threshold
from ddp.features.encoder import Encoder
from ddp.methods.gate.scores import Gate
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.scorer import margins
from ddp.readers.stream import Picture, pixel_batches
from ddp.tagger.model_file import ModelFile


class Predictor:
    def __init__(self, model: ModelFile, backbone: Backbone, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime
        self.encoder = Encoder(backbone.image, model.config.prompts, model.config.train.augment)
        self.scorer = BankScorer(self.encoder, model.bank, runtime)
        self.gate = Gate(model.gate, model.config.gate).to(runtime.device) if model.config.gate.enabled else None

    def logits(self, margin: Tensor, gate: Tensor | None) -> Tensor:
        if gate is None:
            return margin / self.model.decision["tau"]
        return gated_logit(margin, gate, self.model.config.gate, torch.tanh)

    @torch.no_grad()
    def __call__(self, pixels: Tensor, screen: bool = False) -> tuple[Tensor, Tensor]:
        """The margins, NaN where screened, and the scores' logits. [B, C] each."""
        features = self.encoder.features(pixels)
        gate = self.gate(self.encoder.tokens(features)) if self.gate else None
        if not screen:
            margin = margins(self.scorer(features)[0])
        elif gate is None:
            raise DDPError("Screening needs the gate, and this model has gate.enabled=false.")
        else:
            margin = margins(self.scorer.screened(features, gate > self.model.config.gate.screen))
        return margin, self.logits(margin.nan_to_num(-torch.inf), gate)  # unasked, the prompts vote no

    def stream(
        self,
        images: Iterable[Picture],
        screen: bool = False,
        threshold: float | None = None,
        on_error: Callable[[DDPError], None] | None = None,
    ) -> Iterator[Scores]:
        """An image that cannot be read goes to `on_error`, or else raises."""
        check_threshold(threshold)
        cut = logit(threshold or self.model.decision["threshold"])
        for names, pixels in pixel_batches(images, self.encoder.tower.size, self.runtime.batch_size, on_error):
            results = self(torch.from_numpy(pixels).to(self.runtime.device), screen)
            margin, logits = (result.numpy(force=True) for result in results)
            score, present = results[1].sigmoid().numpy(force=True), (logits > cut) & ~np.isnan(margin)
            yield Scores(names, self.model.bank.classes, margin, logits, score, present)

    @torch.no_grad()
    def maps(self, pixels: np.ndarray) -> np.ndarray:
        """Each class's activation map over the patches, [B, C, side, side]."""
        weights = self.scorer(self.encoder.features(torch.from_numpy(pixels).to(self.runtime.device)))[1]
        return weights[..., 1:].unflatten(-1, (self.encoder.tower.side, -1)).numpy(force=True)
