"""Where a model found each present class."""

from pathlib import Path

import numpy as np
import torch

from ddp.base.errors import DDPError
from ddp.base.files import resolve_target, write_bytes
from ddp.data.images import open_image
from ddp.figures.activation import draw_explanation
from ddp.figures.canvas import shorten
from ddp.library.photos import Photos
from ddp.methods.prompts.inference import encode_patches, map_activations
from ddp.tagger.predictor import Predictor

KINDS = ("png", "jpg", "jpeg", "webp", "svg", "pdf")


@torch.no_grad()
def map_classes(predictor: Predictor, image: Path) -> dict[str, np.ndarray]:
    """Each class's activation map, from whatever decides it."""
    features = encode_patches(predictor.encoder, image, predictor.runtime)
    model = predictor.model
    maps: dict[str, np.ndarray] = {}
    if model.bank.classes:
        prompted = map_activations(model.config.prompts, model.bank, features, predictor.runtime)
        maps |= dict(zip(model.bank.classes, prompted, strict=True))
    if predictor.detectors:
        tokens = features.tokens
        parts = predictor.detectors.score_regions(Photos.from_tokens(tokens))[0].T.unflatten(1, tokens.grid)
        maps |= dict(zip(predictor.taught_classes, parts.numpy(force=True), strict=True))
    return maps


def choose_panels(predictor: Predictor, image: Path) -> list[tuple[str, np.ndarray]]:
    """A caption and a map for each present class. With none present, the likeliest one is marked as absent."""
    maps = map_classes(predictor, image)
    (found,) = predictor.stream([image])
    shown = []
    for column in np.argsort(-found.logits[0])[: max(1, found.present.sum())]:
        name = found.classes[column]
        caption = f"{shorten(name)}  {found.scores[0, column]:.2f}"
        shown.append((caption if found.present[0, column] else f"{caption} (absent)", maps[name]))
    return shown


def explain(predictor: Predictor, image: Path, output: Path) -> None:
    if (kind := output.suffix.lower().removeprefix(".")) not in KINDS:
        raise DDPError(f"{output} should end in one of: {', '.join(KINDS)}.")
    write_bytes(
        resolve_target(output),
        draw_explanation(open_image(image), shorten(image.name), choose_panels(predictor, image), kind),
    )
