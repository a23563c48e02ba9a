"""The `gate` section of the settings."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from ddp.base.settings import Settings


class GateConfig(Settings):
    enabled: bool = True
    ridge: PositiveFloat = 4.0
    blend: Annotated[float, Field(ge=0, le=1)] = 0.65
    centre: float = 0.73
    vote: Annotated[float, Field(ge=0)] = 0.1
    screen: float = 0.5
    partner: Annotated[float, Field(ge=0, le=1)] = 0.3
    partner_blend: Annotated[float, Field(ge=0, le=1)] | None = None  # None is `blend`
    names: Annotated[float, Field(ge=0)] = 0.4

    def blend_of(self, on_partner: bool) -> float:
        return self.partner_blend if on_partner and self.partner_blend is not None else self.blend
