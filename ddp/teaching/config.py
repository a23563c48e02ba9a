"""The `teaching` section of the settings. It is the tagger's alone."""

from pydantic import NonNegativeFloat, PositiveInt

from ddp.base.settings import Settings


class TeachingConfig(Settings):
    background: NonNegativeFloat = 300  # how many photographs the general background counts as, in a new model
    examples: PositiveInt = 2000  # the most photographs whose features a model keeps
    quick: bool = False  # whether regions are made quickly. A new model sets it, so that others keep their scores.
