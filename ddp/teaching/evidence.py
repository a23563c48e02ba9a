"""What a model remembers of each class, so that it can be taught further without the earlier files. No torch."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ddp.base.arrays import Arrays, under
from ddp.teaching.pictures import DIGEST_BYTES, SKETCH, Picture, Recogniser, order_by_novelty

KEY_BYTES = 16
MOST_FITTED = 200  # of a class's examples, and as many of its counter-examples, take part in its fit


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
    presumed: frozenset[bytes] = frozenset()  # those whose No nobody gave: they lay in another class's folder
    from_sums: bool = False  # the gate's sums hold positives of the class that are not among the answers
    words: str | None = None  # its name or description, as the text tower read it
    vector: np.ndarray | None = None  # of the words
    found: np.ndarray | None = None  # outlines of a library's photographs that resemble the class
    lacking: bool = False  # that library does not seem to contain the class, and `found` has its nearest misses
    detector: Arrays = field(default_factory=dict)  # empty while the gate decides the class
    shift: float = 0  # by which the user has raised the class's threshold, as a logit

    @property
    def binding(self) -> dict[bytes, bool]:
        """The answers that overrule a score. Until the class has a detector, a Yes is only a training label."""
        return {
            key: answer
            for key, answer in self.answers.items()
            if key not in self.presumed and (self.detector or not answer)
        }

    def answered(self, answers: Mapping[bytes, bool], kept: Container[bytes], presumed: Container[bytes] = ()) -> Self:
        """A photograph's latest answer holds, but a presumed No replaces none.

        Repeating the answer to one that is `kept` changes nothing.
        """
        guesses = {key for key, answer in answers.items() if key in presumed and not answer}
        given = {key: answer for key, answer in answers.items() if key not in guesses or key not in self.answers}
        renewed = {key for key, answer in given.items() if key not in kept or self.answers.get(key) != answer}
        standing = {key: answer for key, answer in self.answers.items() if key not in renewed}
        # In the order of their keys, so that any part of them is a fair sample.
        ordered = standing | {key: given[key] for key in sorted(renewed)}
        return replace(self, answers=ordered, presumed=self.presumed.difference(given) | guesses.intersection(given))

    def without_answers(self, keys: Collection[bytes]) -> Self:
        answers = {key: answer for key, answer in self.answers.items() if key not in keys}
        return replace(self, answers=answers, presumed=self.presumed.difference(keys))

    def rank(self, answer: bool, photos: Mapping[bytes, np.ndarray]) -> list[bytes]:
        """Of the photographs with this answer whose features are at hand, those most worth keeping, in that order."""
        keys = [key for key, given in self.answers.items() if given == answer and key in photos]
        sketches = np.array([photos[key][0, :SKETCH] for key in keys])
        return [keys[row] for row in order_by_novelty(sketches, MOST_FITTED)] if keys else []

    def choose(self, answer: bool, photos: Mapping[bytes, np.ndarray]) -> list[bytes]:
        """Those of them that take part in a fit, the oldest first."""
        chosen = set(self.rank(answer, photos))
        return [key for key in self.answers if key in chosen]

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
        arrays["presumed"] = _packed(sorted(self.presumed))
        arrays |= {name: array for name, array in optional.items() if array is not None}
        return arrays | {f"detector.{name}": array for name, array in self.detector.items()}

    def header(self) -> dict[str, Any]:
        return {"from_sums": self.from_sums, "words": self.words, "lacking": self.lacking, "shift": self.shift}

    @classmethod
    def of(cls, arrays: Arrays, header: dict[str, Any]) -> Self:
        answers = dict(zip(_unpacked(arrays["keys"]), map(bool, arrays["answers"]), strict=True))
        if "presumed" in arrays:
            presumed = _unpacked(arrays["presumed"])
        else:  # in format 3, no answer bound a class without a detector
            presumed = [] if under("detector.", arrays) else [key for key in answers if not answers[key]]
        return cls(
            answers=answers,
            presumed=frozenset(presumed),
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
    pictures: Mapping[bytes, Picture] = field(default_factory=dict)  # of the photographs with a binding answer
    trained: frozenset[bytes] = frozenset()  # photographs whose labels were learned
    counted: frozenset[bytes] = frozenset()  # photographs that are in the background's sums
    vocabulary: np.ndarray | None = None  # the rivals of every class's words
    general: float = 0  # how many photographs of the background's sums are the general background's
    centre: float = 0  # the gate.centre at which each class's threshold is its own

    @property
    def taught(self) -> dict[str, Evidence]:
        """The classes that their own detector decides."""
        return {name: evidence for name, evidence in self.classes.items() if evidence.detector}

    @cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self.pictures)

    def with_class(self, name: str, evidence: Evidence) -> Self:
        return replace(self, classes={**self.classes, name: evidence})

    def renamed(self, old: str, new: str) -> Self:
        return replace(self, classes={new if name == old else name: own for name, own in self.classes.items()})

    def without(self, names: Collection[str]) -> Self:
        classes = {name: evidence for name, evidence in self.classes.items() if name not in names}
        return replace(self, classes=classes).trimmed(len(self.photos))

    def trimmed(self, most: int) -> Self:
        """With the photographs that each class's fit reads, or as many of each class's as `most` allows."""
        lists = [own.rank(answer, self.photos) for own in self.classes.values() for answer in (True, False)]
        keys: set[bytes] = set()
        for place in range(MOST_FITTED):
            more = {ranked[place] for ranked in lists if place < len(ranked)} - keys
            if keys and len(keys) + len(more) > most:
                break
            keys |= more
        answered = {key for own in self.classes.values() for key in own.answers}
        pictures = {key: picture for key, picture in self.pictures.items() if key in answered}
        return replace(self, photos={key: self.photos[key] for key in keys}, pictures=pictures)

    def arrays(self) -> Arrays:
        keys = sorted(self.photos)
        arrays = {"keys": _packed(keys), "photos": np.array([self.photos[key] for key in keys], np.int8)}
        arrays["counted"] = _packed(sorted(self.counted))
        arrays["trained"] = _packed(sorted(self.trained))
        rows = [key + own.digest + own.sketch.tobytes() for key, own in sorted(self.pictures.items())]
        arrays["pictures"] = np.array([np.frombuffer(row, np.uint8) for row in rows], np.uint8)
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
        photos = dict(zip(_unpacked(arrays["keys"]), arrays["photos"], strict=True))
        pictures = {key: Picture(values[0, :SKETCH]) for key, values in photos.items()}  # all that format 3 has
        if "pictures" in arrays:
            parts = (np.split(row, [KEY_BYTES, KEY_BYTES + DIGEST_BYTES]) for row in arrays["pictures"])
            pictures = {key.tobytes(): Picture(sketch.view(np.int8), digest.tobytes()) for key, digest, sketch in parts}
        return cls(
            classes={name: Evidence.of(under(f"{number}.", arrays), own) for number, (name, own) in numbered},
            photos=photos,
            pictures=pictures,
            trained=frozenset(_unpacked(arrays["trained"]) if "trained" in arrays else ()),
            counted=frozenset(_unpacked(arrays["counted"])),
            vocabulary=arrays.get("vocabulary"),
            general=header["general"],
            centre=header["centre"],
        )
