"""The `backbone` section of the settings."""

from typing import Annotated

from pydantic import Field

from ddp.base.settings import Settings


class BackboneConfig(Settings):
    name: str = "clip-b16"
    image_size: Annotated[int, Field(gt=0, le=1024)] | None = None
    regions: Annotated[int, Field(ge=2, le=256)] | None = None
