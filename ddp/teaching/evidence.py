"""What a model remembers of each class, so that it can be taught further without the earlier files. No torch."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ddp.base.arrays import Arrays, under

KEY_BYTES = 16
LATEST = 200  # of a class's examples, and as many of its counter-examples, take part in its fit


def key_of(digest: str) -> bytes:
    """What a model knows a photograph by: the start of its SHA-256."""
    return bytes.fromhex(digest)[:KEY_BYTES]


def _packed(keys: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)


def _unpacked(array: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in array]


@dataclass(frozen=True)
class Evidence:
    answers: Mapping[bytes, bool] = field(default_factory=dict)  # the oldest first
    from_sums: bool = False  # the gate's sums hold positives of the class that are not among the answers
    words: str | None = None  # its name or description, as the text tower read it
    vector: np.ndarray | None = None  # of the words
    found: np.ndarray | None = None  # outlines of a library's photographs that resemble the class
    lacking: bool = False  # that library does not seem to contain the class, and `found` has its nearest misses
    detector: Arrays = field(default_factory=dict)  # empty while the gate decides the class
    shift: float = 0  # by which the user has raised the class's threshold, as a logit

    def answered(self, answers: Mapping[bytes, bool], kept: Container[bytes]) -> Self:
        """A photograph's latest answer holds. Repeating the answer to one that is `kept` changes nothing."""
        renewed = {key for key, answer in answers.items() if key not in kept or self.answers.get(key) != answer}
        standing = {key: answer for key, answer in self.answers.items() if key not in renewed}
        # In the order of their keys, so that any part of them is a fair sample.
        return replace(self, answers=standing | {key: answers[key] for key in sorted(renewed)})

    def without_answers(self, keys: Container[bytes]) -> Self:
        return replace(self, answers={key: answer for key, answer in self.answers.items() if key not in keys})

    def latest(self, answer: bool, available: Container[bytes]) -> list[bytes]:
        return [key for key, given in self.answers.items() if given == answer and key in available][-LATEST:]

    def without_library(self) -> Self:
        return replace(self, found=None, lacking=False)

    def describe(self) -> list[str]:
        examples = sum(self.answers.values())
        parts = [] if self.words is None else [f"the words {self.words!r}"]
        parts += [f"{examples:,} yes and {len(self.answers) - examples:,} no"] if self.answers else []
        if self.found is not None:
            parts.append("not seen in the library" if self.lacking else f"{len(self.found)} alike in the library")
        return parts

    def arrays(self) -> Arrays:
        optional = {"vector": self.vector, "found": self.found}
        arrays = {"keys": _packed(self.answers), "answers": np.array(list(self.answers.values()), np.uint8)}
        arrays |= {name: array for name, array in optional.items() if array is not None}
        return arrays | {f"detector.{name}": array for name, array in self.detector.items()}

    def header(self) -> dict[str, Any]:
        return {"from_sums": self.from_sums, "words": self.words, "lacking": self.lacking, "shift": self.shift}

    @classmethod
    def of(cls, arrays: Arrays, header: dict[str, Any]) -> Self:
        return cls(
            answers=dict(zip(_unpacked(arrays["keys"]), map(bool, arrays["answers"]), strict=True)),
            vector=arrays.get("vector"),
            found=arrays.get("found"),
            detector=under("detector.", arrays),
            **header,
        )


@dataclass(frozen=True)
class Memory:
    """Every class's evidence, and what they share."""

    classes: Mapping[str, Evidence] = field(default_factory=dict)
    photos: Mapping[bytes, np.ndarray] = field(default_factory=dict)  # int8 [1 + regions, E]
    counted: frozenset[bytes] = frozenset()  # photographs that are in the background's sums
    vocabulary: np.ndarray | None = None  # the rivals of every class's words
    general: float = 0  # how many photographs of the background's sums are the general background's
    centre: float = 0  # the gate.centre at which each class's threshold is its own

    @property
    def taught(self) -> dict[str, Evidence]:
        """The classes that their own detector decides."""
        return {name: evidence for name, evidence in self.classes.items() if evidence.detector}

    def with_class(self, name: str, evidence: Evidence) -> Self:
        return replace(self, classes={**self.classes, name: evidence})

    def renamed(self, old: str, new: str) -> Self:
        return replace(self, classes={new if name == old else name: own for name, own in self.classes.items()})

    def without(self, names: Collection[str]) -> Self:
        classes = {name: evidence for name, evidence in self.classes.items() if name not in names}
        return replace(self, classes=classes).trimmed(len(self.photos))

    def wanted(self, most: int, at_hand: Collection[bytes] = ()) -> set[bytes]:
        """The photographs worth keeping: each class's latest, and as many of them as `most` allows."""
        available = {*self.photos, *at_hand}
        lists = [own.latest(answer, available) for own in self.classes.values() for answer in (True, False)]
        keys: set[bytes] = set()
        for age in range(1, LATEST + 1):
            more = {latest[-age] for latest in lists if age <= len(latest)} - keys
            if keys and len(keys) + len(more) > most:
                break
            keys |= more
        return keys

    def trimmed(self, most: int) -> Self:
        return replace(self, photos={key: self.photos[key] for key in self.wanted(most)})

    def arrays(self) -> Arrays:
        keys = sorted(self.photos)
        arrays = {"keys": _packed(keys), "photos": np.array([self.photos[key] for key in keys], np.int8)}
        arrays["counted"] = _packed(sorted(self.counted))
        if self.vocabulary is not None:
            arrays["vocabulary"] = self.vocabulary
        for number, evidence in enumerate(self.classes.values()):
            arrays |= {f"{number}.{name}": array for name, array in evidence.arrays().items()}
        return arrays

    def header(self) -> dict[str, Any]:
        classes = [[name, evidence.header()] for name, evidence in self.classes.items()]
        return {"classes": classes, "general": self.general, "centre": self.centre}

    @classmethod
    def of(cls, arrays: Arrays, header: dict[str, Any]) -> Self:
        numbered = enumerate(header["classes"])
        return cls(
            classes={name: Evidence.of(under(f"{number}.", arrays), own) for number, (name, own) in numbered},
            photos=dict(zip(_unpacked(arrays["keys"]), arrays["photos"], strict=True)),
            counted=frozenset(_unpacked(arrays["counted"])),
            vocabulary=arrays.get("vocabulary"),
            general=header["general"],
            centre=header["centre"],
        )
