"""Parsing YAML as DVC does, but within limits: a few lines of it can otherwise take gigabytes."""

import copy
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from ddp.base.errors import DDPError
from ddp.base.files import read_text, write_bytes

MAX_BYTES = 2**18
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with aliases written out


def _check_size(text: str, source: object) -> None:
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


@lru_cache(maxsize=8)  # a stage reads params.yaml for each of its sections
def _parse(text: str, source: str, as_text: bool) -> Any:
    try:
        _check_size(text, source)
        return YAML(typ="base" if as_text else "safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise DDPError(f"{source} is not valid YAML: {error}") from None


def parse_yaml(text: str, source: object, as_text: bool = False) -> Any:
    """`source` names the text in messages. With `as_text` every scalar stays a string, such as a class called 007."""
    return copy.deepcopy(_parse(text, str(source), as_text))


def read_yaml(path: Path, as_text: bool = False) -> Any:
    return parse_yaml(read_text(path, MAX_BYTES), path, as_text)


@contextmanager
def edit_yaml(path: Path) -> Iterator[Any]:
    """The document, which is written back with its comments."""
    yaml = YAML()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    document = yaml.load(read_text(path, MAX_BYTES))
    yield document
    text = io.StringIO()
    yaml.dump(document, text)
    write_bytes(path, text.getvalue().encode())
