"""`predict --screen` beside exact scoring and the literal method, on real photographs.

python -m benchmarks.screening MODEL DATA [IMAGES]

MODEL has visual prompts on an open_clip checkpoint given as hf-hub:… or local-dir:…. The time of the two slow methods
does not depend on the photograph, so they are timed on a few. `ddp evaluate --screen` gives the accuracy.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import open_clip
import torch

import ddp
from benchmarks import literal
from benchmarks.timing import hardware, in_turns
from ddp.compute.batches import Batch
from ddp.features.images import Pixels
from ddp.readers.read import open_splits, read_evaluation_set
from ddp.sections import DataConfig

FEW = 2


@torch.no_grad()
def main(model: str, data: str, count: str = "200") -> None:
    folder = tempfile.TemporaryDirectory()
    os.environ["DDP_CACHE"] = folder.name  # an empty store that stays empty, so that every pass encodes
    tagger = ddp.load(model, {"runtime.cache_gb": 0})
    predictor = tagger.predictor
    spec = tagger.backbone.spec
    device = tagger.runtime.device
    paths = read_evaluation_set(open_splits(Path(data)), DataConfig(limit=int(count))).paths
    vit = open_clip.create_model(spec.name, force_image_size=spec.image_size, device=device).eval().visual
    few = Pixels(paths, spec.image_size).read(Batch(range(FEW))).to(device)
    scorer = predictor.prompts
    images = literal.normalised(few, spec.mean, spec.std)
    margins: list[np.ndarray] = []
    works = {
        "literal": lambda: literal.similarities(
            vit, images, scorer.visual, scorer.vectors, scorer.placement.blocks, passes=32
        ),
        "exact": lambda: list(predictor.stream(paths[:FEW])),
        "screened": lambda: margins.extend(batch.margins for batch in predictor.stream(paths, screen=True)),
    }
    timings = in_turns(works, device, repeats=3, warm_up=0)
    each = {name: timing.seconds / (len(paths) if name == "screened" else FEW) for name, timing in timings.items()}
    print(f"{hardware(tagger.runtime)}. Screening kept {np.isfinite(np.concatenate(margins)).mean():.1%} of the pairs.")
    for name, seconds in each.items():
        print(f"{name:<9}{1000 * seconds:8.1f} ms an image {each['literal'] / seconds:6.1f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
