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
from ddp.data.images import check_images, naming_bad_images
from ddp.features.encoder import Encoder, choose_index_encoder
from ddp.features.extractor import Extractor, open_extractor
from ddp.features.images import Images
from ddp.features.store import FeatureCache
from ddp.methods.prompts.placement import choose_encoder

RESERVE = 2e9  # bytes that stay free on the disk


def choose_model_encoder(backbone: Backbone, config: Config) -> Encoder:
    return choose_encoder(backbone, config.prompts, config.train.augment, config.backbone)


def _open_extractor(backbone: Backbone, encoder: Encoder, config: Config, runtime: Runtime, most: float) -> Extractor:
    """Only regions, which are rough already, are made quickly."""
    quick = config.teaching.quick and bool(encoder.regions) and config.runtime.precision != "fp32"
    return open_extractor(backbone, encoder, runtime, RESERVE, most, quick)


def open_model_extractor(backbone: Backbone, config: Config, runtime: Runtime) -> Extractor:
    allowance = config.runtime.cache_gb * 1e9
    return _open_extractor(backbone, choose_model_encoder(backbone, config), config, runtime, allowance)


def open_index_extractor(backbone: Backbone, config: Config, runtime: Runtime) -> Extractor:
    """An index is asked for, so only the disk limits it."""
    return _open_extractor(backbone, choose_index_encoder(backbone.image, config.backbone), config, runtime, math.inf)


def _with_scratch(extractor: Extractor, folder: Path) -> Extractor:
    scratch = FeatureCache(folder / "features", extractor.encoder.shape, extractor.encoder.stored_type, reserve=RESERVE)
    partner = _with_scratch(extractor.partner, folder / "partner") if extractor.partner else None
    return replace(extractor, caches=[*extractor.caches, scratch], partner=partner)


@contextmanager
def open_lesson_images(extractor: Extractor, paths: Sequence[Path]) -> Iterator[Images]:
    """Learning reads each image several times, so what the store does not take waits in the temporary folder."""
    if not extractor.caches:
        yield Images(extractor, paths, check_images(paths))
        return
    with scratch_folder() as folder:
        extractor = _with_scratch(extractor, folder)
        with naming_bad_images(paths, known=extractor.holds) as digests:
            images = Images(extractor, paths, digests)
            images.encode(images.list_unstored(), extractor.runtime)
        yield images
