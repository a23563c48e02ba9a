"""Parsing YAML, within limits: a few lines of it can otherwise take gigabytes."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from ddp.base.errors import DDPError
from ddp.base.files import read_text

MAX_BYTES = 2**18
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with aliases written out

# The rules of YAML 1.2, which DVC reads and writes. By PyYAML's own, `1e-5` is text, `no` is false and `010` is 8.
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]+)*",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class TextLoader(yaml.CBaseLoader):
    """Leaves every scalar as text, so that a class called 007 keeps its name."""


class ValueLoader(yaml.CSafeLoader):
    """Reads numbers, booleans and null."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{kind}", re.compile(f"(?:{pattern})$")) for kind, pattern in SCALARS.items()]
    }
    yaml_constructors: ClassVar = {
        **yaml.CSafeLoader.yaml_constructors,
        "tag:yaml.org,2002:int": lambda loader, node: int(node.value),
    }


def _too_deep(source: object) -> DDPError:
    return DDPError(f"{source} is nested past the limit of {MAX_DEPTH} levels.")


def _check_size(text: str, source: object) -> None:
    values = 0
    open_collections: list[tuple[str | None, int]] = []  # each one's anchor, and the count at its start
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 200
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise _too_deep(source)
        if values > MAX_VALUES:
            raise DDPError(f"{source} is past the limit of {MAX_VALUES:,} values, counting what its aliases stand for.")


def _check_keys(node: yaml.Node | None) -> None:
    """PyYAML would silently keep the last of two equal keys."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise ValueError(f"duplicate key {key.value!r} in line {key.start_mark.line + 1}.")
            seen.add(key.value)
            _check_keys(value)


def parse_yaml(text: str, source: object, as_text: bool = False) -> Any:
    """`source` names the text in messages. With `as_text`, every scalar stays a string."""
    try:
        _check_size(text, source)
        _check_keys(yaml.compose(text, TextLoader))
        return yaml.load(text, TextLoader if as_text else ValueLoader)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        if "maximum nesting depth" in str(error):  # libyaml reads ahead, and may meet its own limit first
            raise _too_deep(source) from None
        raise DDPError(f"{source} is not valid YAML: {error}") from None


def read_yaml(path: Path, as_text: bool = False) -> Any:
    return parse_yaml(read_text(path, MAX_BYTES), path, as_text)
