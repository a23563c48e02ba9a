"""Multi-label class-incremental learning with Dual-Decoupled Prompting.

model = ddp.create()                  # or ddp.load("tagger.safetensors")
model.learn("photos/")
model.save("tagger.safetensors")
model.predict(["new.jpg"])
"""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from ddp.base.errors import DDPError

if TYPE_CHECKING:
    from ddp.tagger.tagger import Tagger

__all__ = ["DDPError", "create", "load"]
__version__ = "0.2.0"


def create(backbone: str = "dinov2-s", recipe: str = "fast", settings: Mapping[str, Any] | None = None) -> "Tagger":
    """A model with no classes yet. `settings` has keys such as "train.epochs"."""
    from ddp.tagger.tagger import Tagger

    return Tagger.create(backbone, recipe, settings or {})


def load(path: str | PathLike[str], settings: Mapping[str, Any] | None = None) -> "Tagger":
    """A saved model. `settings` has keys such as "runtime.device", or "backbone.name" for weights that have moved."""
    from ddp.tagger.tagger import Tagger

    return Tagger.load(path, settings or {})
