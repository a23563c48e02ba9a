"""Where a model found each present class."""

from pathlib import Path

import numpy as np

from ddp.base.errors import DDPError
from ddp.base.files import write_bytes
from ddp.data.images import open_image, squash
from ddp.figures.activation import explanation
from ddp.figures.canvas import shortened
from ddp.tagger.predictor import Predictor

KINDS = ("png", "jpg", "jpeg", "webp", "svg", "pdf")


def explain(predictor: Predictor, image: Path, output: Path) -> None:
    """With no class present, the likeliest one is drawn and marked as absent."""
    if (kind := output.suffix.lower().removeprefix(".")) not in KINDS:
        raise DDPError(f"{output} should end in one of: {', '.join(KINDS)}.")
    photo = open_image(image)
    found = next(predictor.stream([photo]))
    maps = predictor.maps(np.array(squash(photo, predictor.encoder.tower.size))[None])[0]
    panels = []
    for column in np.argsort(-found.logits[0])[: max(1, found.present.sum())]:
        caption = f"{shortened(found.classes[column])}  {found.scores[0, column]:.2f}"
        panels.append((caption if found.present[0, column] else f"{caption} (absent)", maps[column]))
    write_bytes(output, explanation(photo, shortened(image.name), panels, kind))
