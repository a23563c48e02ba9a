"""Multi-label class-incremental learning with Dual-Decoupled Prompting.

model = ddp.create()                  # or ddp.load("tagger.safetensors")
model.learn("photos/")
model.save("tagger.safetensors")
model.predict(["new.jpg"])
"""

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddp.base.errors import DDPError

if TYPE_CHECKING:
    import pandas as pd

    from ddp.experiments.run import Run
    from ddp.library.indexer import Places
    from ddp.library.library import Library
    from ddp.readers.stream import Pictures
    from ddp.tagger.tagger import Tagger

__all__ = ["DDPError", "create", "index", "load", "load_run", "search", "suggest"]
__version__ = "0.3.0"

LIBRARY_BACKBONE = "siglip2-b"

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report its use, from its import on


def create(backbone: str = "dinov2-s", recipe: str = "fast", settings: Mapping[str, Any] | None = None) -> "Tagger":
    """A model with no classes yet. `settings` has keys such as "train.epochs"."""
    from ddp.tagger.tagger import Tagger

    return Tagger.create(backbone, recipe, settings or {})


def load(path: str | PathLike[str], settings: Mapping[str, Any] | None = None) -> "Tagger":
    """A saved model. `settings` has keys such as "runtime.device", or "backbone.name" for weights that have moved."""
    from ddp.tagger.tagger import Tagger

    return Tagger.load(path, settings or {})


def index(
    folders: "Places",
    backbone: str = LIBRARY_BACKBONE,
    settings: Mapping[str, Any] | None = None,
    exclude: Iterable[str] = (),
) -> "Library":
    """Encode the photographs that the feature store lacks. The result can stand wherever a library is asked for."""
    from ddp.library.indexer import open_library

    tagger = create(backbone, settings=settings)
    return open_library(folders, tagger.index_extractor, exclude, tagger.teacher.find_words)


def search(
    folder: "Places",
    text: str | None = None,
    like: "Pictures" = (),
    top: int = 20,
    backbone: str = LIBRARY_BACKBONE,
    settings: Mapping[str, Any] | None = None,
    exclude: Iterable[str] = (),
) -> "pd.DataFrame":
    """The photographs that best match some words, some example photographs or both: `image` and `score`."""
    from ddp.tagger.searcher import open_searcher

    return open_searcher(backbone, settings or {}).search(folder, text, like, top, exclude)


def suggest(
    folder: "Places",
    top: int = 50,
    backbone: str = LIBRARY_BACKBONE,
    settings: Mapping[str, Any] | None = None,
    exclude: Iterable[str] = (),
) -> "pd.DataFrame":
    """The tags that the library seems to have, the commonest first: `tag`, `photographs` and an `example`."""
    from ddp.tagger.searcher import open_searcher

    return open_searcher(backbone, settings or {}).suggest(folder, top, exclude)


def load_run(folder: str | PathLike[str] = ".", experiment: str | None = None) -> "Run":
    """The results of the pipeline in a checkout, or of one of its experiments or commits."""
    from ddp.experiments.run import Run

    return Run(Path(folder), experiment)
