"""Typed settings: validation that names the key, and KEY=VALUE overrides."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ddp.base.errors import DDPError
from ddp.base.yaml_text import parse_yaml, read_yaml

Auto = Literal["auto"]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Values stay text, so that a class called 007 survives; validation converts those that are numbers."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise DDPError(f"Expected KEY=VALUE, such as train.epochs=3, but got {assignment!r}.")
        value = parse_yaml(text, assignment, as_text=True) if text.startswith(("[", "{")) else text
        values[key] = None if value == "null" else value
    return values


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    for_scoring: ClassVar[tuple[str, ...]] = ()  # a method's keys that play no part in learning, and so retrain nothing

    @classmethod
    def with_sections(cls, names: Iterable[str]) -> type[Self]:
        """The type that also knows those of these sections which are optional."""
        return cls

    @classmethod
    def paths(cls) -> list[str]:
        found = []
        for name, field in cls.model_fields.items():
            section = field.annotation
            nested = isinstance(section, type) and issubclass(section, Settings)
            found += [f"{name}.{key}" for key in section.paths()] if nested else [name]  # type: ignore[union-attr]
        return found

    @classmethod
    def _describe_unknown(cls, key: str, section: str = "") -> str:
        valid = [f"{section}.{path}" if section else path for path in cls.paths()]
        nearest = difflib.get_close_matches(key, valid, n=1, cutoff=0)[0]
        return f"Unknown key {key}. The nearest valid key is {nearest}."

    @classmethod
    def parse(cls, values: Any, section: str = "") -> Self:
        """`section` is the name under which these settings stand, for the messages."""
        kind = cls.with_sections(values if isinstance(values, Mapping) else ())
        try:
            return kind.model_validate(values)
        except ValidationError as error:
            problems: dict[str, str] = {}
            for problem in error.errors():
                key = ".".join(map(str, [*filter(None, [section]), *problem["loc"]][:2]))
                reason = problem["msg"].removeprefix("Value error, ")
                if problem["type"] == "extra_forbidden":
                    problems[key] = kind._describe_unknown(key, section)
                elif key in problems:  # the next alternative of a union
                    problems[key] += f", or {reason.removeprefix('Input should be ')}"
                elif key and not isinstance(problem["input"], Mapping):
                    problems[key] = f"{key}={problem['input']}: {reason}"
                else:
                    problems[key] = f"{key}: {reason}" if key else reason
            raise DDPError("\n".join(problems.values())) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_yaml(path))

    @classmethod
    def merge(cls, values: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Unvalidated `values` with changes, under keys such as "train.lr" or, for a whole section, "train"."""
        if not isinstance(values, Mapping):
            raise DDPError("The settings should be a YAML mapping of sections.")
        values = dict(values)
        kind = cls.with_sections([*values, *(key.partition(".")[0] for key in changes)])
        for key, value in changes.items():
            section, _, name = key.partition(".")
            if name and key in kind.paths():
                values[section] = {**(values.get(section) or {}), name: value}
            elif key in kind.model_fields:
                values[key] = value.model_dump() if isinstance(value, Settings) else value
            else:
                raise DDPError(kind._describe_unknown(key))
        return values

    def updated(self, changes: Mapping[str, Any]) -> Self:
        return self.parse(self.merge(self.model_dump(), changes))
