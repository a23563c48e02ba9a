"""The `data` section of the settings."""

from typing import Annotated

from pydantic import Field, PositiveInt

from ddp.base.settings import Settings


class DataConfig(Settings):
    path: str = "data/demo.yaml"
    train_split: str = "auto"
    eval_split: str = "auto"
    limit: PositiveInt | None = None
    classes: Annotated[list[str], Field(min_length=1)] | None = None
