"""Where a model found each present class."""

from pathlib import Path

import numpy as np

from ddp.base.errors import DDPError
from ddp.base.files import writable_target, write_bytes
from ddp.data.images import open_image
from ddp.figures.activation import explanation
from ddp.figures.canvas import shortened
from ddp.methods.prompts.inference import activation_maps
from ddp.tagger.predictor import Predictor

KINDS = ("png", "jpg", "jpeg", "webp", "svg", "pdf")


def panels(predictor: Predictor, image: Path) -> list[tuple[str, np.ndarray]]:
    """A caption and a map for each present class. With none present, the likeliest one is marked as absent."""
    extractor = predictor.extractor
    prediction = predictor(extractor.features([extractor.fetcher.fetch(image)]))
    assert prediction.maps is not None
    maps = prediction.maps[0].numpy(force=True)
    if predictor.encoder.regions:  # which have no place in the picture
        maps = activation_maps(predictor.scorer.placement, predictor.model.bank, image, predictor.runtime)
    found = predictor.decided([str(image)], prediction)
    shown = []
    for column in np.argsort(-found.logits[0])[: max(1, found.present.sum())]:
        caption = f"{shortened(found.classes[column])}  {found.scores[0, column]:.2f}"
        shown.append((caption if found.present[0, column] else f"{caption} (absent)", maps[column]))
    return shown


def explain(predictor: Predictor, image: Path, output: Path) -> None:
    if (kind := output.suffix.lower().removeprefix(".")) not in KINDS:
        raise DDPError(f"{output} should end in one of: {', '.join(KINDS)}.")
    write_bytes(
        writable_target(output), explanation(open_image(image), shortened(image.name), panels(predictor, image), kind)
    )
