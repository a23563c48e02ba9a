"""Parsing YAML, within limits: a few lines of it can otherwise take gigabytes."""

from pathlib import Path
from typing import Any

from ddp.base.errors import DDPError
from ddp.base.files import read_text

MAX_BYTES = 2**18
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with aliases written out


def _check_size(text: str, source: object) -> None:
    from ruamel.yaml import YAML, events

    values = 0
    open_collections: list[tuple[str | None, int]] = []  # each one's anchor, and the count at its start
    sizes: dict[str | None, int] = {}
    for event in YAML(typ="base", pure=True).parse(text):
        if isinstance(event, events.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor has no end
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = values - start
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 200
        values += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise DDPError(f"{source} is nested past the limit of {MAX_DEPTH} levels.")
        if values > MAX_VALUES:
            raise DDPError(f"{source} is past the limit of {MAX_VALUES:,} values, counting what its aliases stand for.")


def parse_yaml(text: str, source: object, kind: str = "safe") -> Any:
    """`kind` is ruamel's: "safe" gives plain values, "base" only strings, and "rt" keeps comments."""
    from ruamel.yaml import YAML, YAMLError

    try:
        _check_size(text, source)
        return YAML(typ=kind).load(text)
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise DDPError(f"{source} is not valid YAML: {error}") from None


def read_yaml(path: Path, kind: str = "safe") -> Any:
    return parse_yaml(read_text(path, MAX_BYTES), path, kind)
