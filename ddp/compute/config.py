"""The `runtime` section of the settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ddp.base.settings import Auto, Settings


class RuntimeConfig(Settings):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: Auto | bool = "auto"
    workers: Auto | NonNegativeInt = "auto"
    memory_gb: Auto | PositiveFloat = "auto"
    cache_gb: NonNegativeFloat = 2.0
    processes: PositiveInt = 1
    nodes: PositiveInt = 1
    address: Annotated[str, Field(pattern=r"^\S+:\d+$")] | None = None

    @model_validator(mode="after")
    def _nodes_can_meet(self) -> Self:
        if self.nodes > 1 and self.address is None:
            raise ValueError("several nodes need runtime.address=HOST:PORT, the first node's address")
        return self
