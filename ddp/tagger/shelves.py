"""The tagger's use of the feature store. Nobody has asked it to fill a disk, so it keeps within an allowance."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ddp.backbone.towers import Backbone
from ddp.base.scratch import scratch_folder
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.data.images import check_images, named_if_bad
from ddp.features.encoder import Encoder
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.features.regions import usual_regions
from ddp.features.setup import stored_extractor
from ddp.features.store import Shelf
from ddp.methods.prompts.placement import encoder_for

RESERVE = 2e9  # bytes that stay free on the disk


def encoder_of(backbone: Backbone, config: Config) -> Encoder:
    return encoder_for(backbone, config.prompts, config.train.augment, config.backbone.regions)


def _extractor(backbone: Backbone, encoder: Encoder, config: Config, runtime: Runtime, most: float) -> Extractor:
    """Only regions, which are rough already, are made quickly."""
    quick = config.teaching.quick and bool(encoder.regions) and config.runtime.precision != "fp32"
    return stored_extractor(backbone, encoder, runtime, RESERVE, most, quick)


def extractor_for(backbone: Backbone, config: Config, runtime: Runtime) -> Extractor:
    return _extractor(backbone, encoder_of(backbone, config), config, runtime, config.runtime.cache_gb * 1e9)


def index_extractor(backbone: Backbone, config: Config, runtime: Runtime) -> Extractor:
    """An index is asked for, so only the disk limits it."""
    tower = backbone.image
    regions = config.backbone.regions or usual_regions(tower)
    encoder = Encoder(tower, len(tower.blocks), storable=True, regions=regions)
    return _extractor(backbone, encoder, config, runtime, math.inf)


def _with_scratch(extractor: Extractor, folder: Path) -> Extractor:
    scratch = Shelf(folder / "features", extractor.encoder.shape, extractor.encoder.stored_type, reserve=RESERVE)
    partner = _with_scratch(extractor.partner, folder / "partner") if extractor.partner else None
    return replace(extractor, shelves=[*extractor.shelves, scratch], partner=partner)


@contextmanager
def lesson_images(extractor: Extractor, paths: Sequence[Path]) -> Iterator[Images]:
    """Learning reads each image several times, so what the store does not take waits in the temporary folder."""
    if not extractor.shelves:
        yield Images(extractor, paths, check_images(paths))
        return
    with scratch_folder() as folder:
        extractor = _with_scratch(extractor, folder)
        with named_if_bad(paths, known=extractor.holds) as digests:
            images = Images(extractor, paths, digests)
            images.encode(images.unstored(), extractor.runtime)
        yield images
