"""Images with one label each."""

from dataclasses import dataclass

Examples = list[tuple[str, int]]
"""Each image's path and label."""


@dataclass(frozen=True)
class Labelled:
    name: str
    classes: list[str]
    train: Examples
    test: Examples
