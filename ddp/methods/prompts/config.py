"""The `prompts` and `train` sections of the settings."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from ddp.base.settings import Settings


class PromptsConfig(Settings):
    text: bool = True
    visual: bool = True
    length: Annotated[int, Field(gt=0, le=1024)] = 16
    blocks: str = "auto"
    attach: Literal["interlayer", "prefix", "input"] = "interlayer"
    sharing: Literal["class", "task", "global"] = "class"
    polarity: Literal["both", "positive", "negative"] = "both"
    text_init: Literal["random", "phrase"] = "random"
    visual_init: Literal["auto", "random", "mean"] = "auto"

    @field_validator("blocks", mode="before")
    @classmethod
    def _range(cls, value: Any) -> str:
        text = "-".join(map(str, value)) if isinstance(value, list) else str(value)
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
        if text != "auto" and not (match and 1 <= int(match[1]) <= int(match[2] or match[1])):
            raise ValueError("should be auto, or FIRST-LAST counted from 1, such as 8-12")
        return text

    @property
    def polarities(self) -> slice:
        """The part of (positive, negative) that is in use."""
        return {"both": slice(0, 2), "positive": slice(0, 1), "negative": slice(1, 2)}[self.polarity]

    @property
    def zero_shot(self) -> bool:
        return not (self.text or self.visual)


class TrainConfig(Settings):
    epochs: PositiveInt = 20
    min_steps: NonNegativeInt = 0
    batch_size: PositiveInt = 8
    drop_last: bool = False  # whether an epoch leaves out its last batch, if that is not full
    one_optimizer: bool = False  # whether Adam's step count goes on from task to task
    lr: PositiveFloat = 5.9e-4
    later_lr: PositiveFloat = 5.9e-5
    schedule: Literal["constant", "cosine"] = "constant"
    augment: bool = True
    start: Literal["random", "prototype"] = "random"
    loss: str = "bce"  # a name in extensions.yaml
    seed: NonNegativeInt = 0


PAPERS_TRAINING = TrainConfig(drop_last=True, one_optimizer=True, loss="clamped_bce")
