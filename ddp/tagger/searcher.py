"""The model without classes that `ddp.search` and `ddp.suggest` use. It stays loaded, so a further search is quick."""

from collections.abc import Mapping
from typing import Any

from ddp.features.catalogue import PROBE
from ddp.features.store import locate_store
from ddp.tagger.tagger import Tagger

_latest: dict[str, Tagger] = {}


def open_searcher(backbone: str, settings: Mapping[str, Any]) -> Tagger:
    """A new one comes with other settings, another store, or a store that has been cleared."""
    key = repr((backbone, dict(settings), locate_store()))
    tagger = _latest.get(key)
    if tagger is None or not (tagger.extractor.caches[0].folder / PROBE).exists():
        _latest.clear()
        tagger = _latest[key] = Tagger.create(backbone, "fast", settings).start()
    return tagger
