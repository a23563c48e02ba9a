"""Where a model found each present class."""

from pathlib import Path

import numpy as np
import torch

from ddp.base.errors import DDPError
from ddp.base.files import writable_target, write_bytes
from ddp.data.images import open_image
from ddp.figures.activation import explanation
from ddp.figures.canvas import shortened
from ddp.methods.prompts.inference import activation_maps, patch_features
from ddp.tagger.predictor import Predictor

KINDS = ("png", "jpg", "jpeg", "webp", "svg", "pdf")


@torch.no_grad()
def class_maps(predictor: Predictor, image: Path) -> dict[str, np.ndarray]:
    """Each class's, from whatever decides it."""
    features = patch_features(predictor.encoder, image, predictor.runtime)
    model = predictor.model
    maps: dict[str, np.ndarray] = {}
    if model.bank.classes:
        prompted = activation_maps(model.config.prompts, model.bank, features, predictor.runtime)
        maps |= dict(zip(model.bank.classes, prompted, strict=True))
    if predictor.taught:
        parts = predictor.taught.scores.maps(features.tokens.patches)[0].T.unflatten(1, features.tokens.grid)
        maps |= dict(zip(predictor.taught_classes, parts.numpy(force=True), strict=True))
    return maps


def panels(predictor: Predictor, image: Path) -> list[tuple[str, np.ndarray]]:
    """A caption and a map for each present class. With none present, the likeliest one is marked as absent."""
    fetched = [predictor.fetch(image)]
    features = predictor.extractor.features(fetched)
    maps = class_maps(predictor, image)
    found = predictor.scores([str(image)], fetched, features, predictor(features))
    shown = []
    for column in np.argsort(-found.logits[0])[: max(1, found.present.sum())]:
        name = found.classes[column]
        caption = f"{shortened(name)}  {found.scores[0, column]:.2f}"
        shown.append((caption if found.present[0, column] else f"{caption} (absent)", maps[name]))
    return shown


def explain(predictor: Predictor, image: Path, output: Path) -> None:
    if (kind := output.suffix.lower().removeprefix(".")) not in KINDS:
        raise DDPError(f"{output} should end in one of: {', '.join(KINDS)}.")
    write_bytes(
        writable_target(output), explanation(open_image(image), shortened(image.name), panels(predictor, image), kind)
    )
