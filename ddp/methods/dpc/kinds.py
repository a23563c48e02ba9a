"""What sets the four prompt learners apart. No torch."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

LearnerName = Literal["coop", "maple", "promptsrc", "promptkd"]


class Schedule(NamedTuple):
    lr: float
    epochs: int
    batch_size: int


@dataclass(frozen=True)
class Kind:
    native: Schedule
    visual: Literal["none", "mapped from text", "own"]
    length: int = 4  # vectors in a prompt
    first_words: str | None = None  # where block 1's text prompt starts, if not at random
    template: str = "{}."  # what follows the prompt
    deep: bool = True  # whether later blocks have prompts too
    regularised: bool = False  # by PromptSRC's consistency terms and its aggregation of snapshots
    distils: bool = False  # a student from a teacher
    paper_weight: float = 0.2  # ω for the base classes, in the paper's reading


KINDS: dict[LearnerName, Kind] = {
    "coop": Kind(Schedule(0.002, 200, 32), "none", deep=False),
    "maple": Kind(
        Schedule(0.0035, 5, 4), "mapped from text", length=2, first_words="a photo", template="of a {}.", paper_weight=1
    ),
    "promptsrc": Kind(Schedule(0.0025, 20, 4), "own", first_words="a photo of a", regularised=True),
    "promptkd": Kind(Schedule(0.005, 20, 8), "own", distils=True),
}
TEACHER = KINDS["promptsrc"]
