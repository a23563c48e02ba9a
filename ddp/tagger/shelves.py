"""The tagger's use of the feature store. Nobody has asked it to fill a disk, so it keeps within an allowance."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ddp.backbone.towers import Backbone
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.data.images import check_images
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.features.probe import shelf_folder
from ddp.features.store import Shelf
from ddp.methods.prompts.placement import encoder_for

RESERVE = 2e9  # bytes that stay free on the disk


def extractor_for(backbone: Backbone, config: Config, runtime: Runtime) -> Extractor:
    encoder = encoder_for(backbone.image, config.prompts, config.train.augment)
    if not encoder.storable:
        return Extractor(encoder, runtime)
    folder = shelf_folder(encoder, backbone.spec, runtime)
    return Extractor(encoder, runtime, [Shelf(folder, encoder.shape, config.runtime.cache_gb * 1e9, RESERVE)])


def checked_digests(extractor: Extractor, paths: Sequence[Path]) -> list[str]:
    """An image whose features are stored need not be decoded to know that it is good."""
    return check_images(paths, known=lambda digest: any(digest in shelf for shelf in extractor.shelves))


@contextmanager
def lesson_images(extractor: Extractor, paths: Sequence[Path]) -> Iterator[Images]:
    """Learning reads each image several times, so what the store does not take waits in the temporary folder."""
    digests = checked_digests(extractor, paths)
    if not extractor.shelves:
        yield Images(extractor, paths)
        return
    with tempfile.TemporaryDirectory(prefix="ddp-") as folder:
        scratch = Shelf(Path(folder, "features"), extractor.encoder.shape, reserve=RESERVE)
        images = Images(Extractor(extractor.encoder, extractor.runtime, [*extractor.shelves, scratch]), paths, digests)
        images.encode(images.unstored(), extractor.runtime)
        yield images
