"""What a model remembers of one class, so that it can be taught further without the earlier files."""

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from ddp.base.arrays import Arrays
from ddp.library.pictures import SKETCH, order_by_novelty

MOST_FITTED = 200  # of a class's examples, and as many of its counter-examples, take part in its fit

Decider = Literal["prompts", "detector"]
"""What gives a class its scores: its prompts, together with the gate if that is on, or a detector of its own."""


@dataclass(frozen=True)
class ClassRecord:
    answers: Mapping[bytes, bool] = field(default_factory=dict)  # the oldest first
    presumed: frozenset[bytes] = frozenset()  # those whose No nobody gave: they lay in another class's folder
    corrections: frozenset[bytes] = frozenset()  # those whose Yes answers the class's scores; any other is an example
    from_sums: bool = False  # the gate's sums hold positives of the class that are not among the answers
    words: str | None = None  # its name or description, as the text tower read it
    vector: np.ndarray | None = None  # of the words
    found: np.ndarray | None = None  # outlines of a library's photographs that are nearest to the class
    coverage: float = 0  # the share of that library for which they stand
    detector: Arrays = field(default_factory=dict)  # empty until the class is taught
    shift: float = 0  # by which the user has raised the class's threshold, as a logit
    tag: str | None = None  # which is written for it in place of its name, with tabs between its levels
    identity: str = ""  # which outlasts a renaming; empty while its name serves
    checks: Mapping[bytes, float] = field(default_factory=dict)  # drawn at random, with logits by fits without them

    @property
    def decider(self) -> Decider:
        return "detector" if self.detector else "prompts"

    @property
    def binding(self) -> dict[bytes, bool]:
        """The answers that overrule a score. Until the class has a detector, a Yes is only a training label."""
        given = {key: answer for key, answer in self.answers.items() if key not in self.presumed}
        return {key: answer for key, answer in given.items() if self.detector or not answer}

    def with_answers(
        self, answers: Mapping[bytes, bool], kept: Container[bytes], presumed: Container[bytes] = ()
    ) -> Self:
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
        return replace(
            self,
            answers=answers,
            presumed=self.presumed.difference(keys),
            corrections=self.corrections.difference(keys),
        )

    def rank(self, answer: bool, photos: Mapping[bytes, np.ndarray]) -> list[bytes]:
        """Of the photographs with this answer whose features are at hand, those most worth keeping, in that order."""
        keys = [key for key, given in self.answers.items() if given == answer and key in photos]
        sketches = np.array([photos[key][0, :SKETCH] for key in keys])
        return [keys[row] for row in order_by_novelty(sketches, MOST_FITTED)] if keys else []

    def choose(self, answer: bool, photos: Mapping[bytes, np.ndarray]) -> list[bytes]:
        """Those of them that take part in a fit, the oldest first."""
        chosen = set(self.rank(answer, photos))
        return [key for key in self.answers if key in chosen]
