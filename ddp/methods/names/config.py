"""The `names` and `zero_shot` sections of the settings."""

from typing import Annotated

from pydantic import Field

from ddp.base.settings import Settings


class NamesConfig(Settings):
    enabled: bool = False


class ZeroShotConfig(Settings):
    enabled: bool = False
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.35  # on the name's share
