"""What identifies a backbone, and what is needed beside its weights to run it."""

from typing import Literal

from pydantic import BaseModel

from ddp.base.errors import DDPError


class TowerSpec(BaseModel, frozen=True):
    heads: int
    activation: Literal["gelu", "gelu_tanh", "quick_gelu"]
    eps: float


class BackboneSpec(BaseModel, frozen=True):
    name: str
    fingerprint: str
    image_size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resize: Literal["squash, bilinear", "centre crop, bicubic"] = "squash, bilinear"
    image: TowerSpec
    text: TowerSpec | None = None


def check_backbone(expected: BackboneSpec, found: BackboneSpec) -> None:
    if expected.fingerprint != found.fingerprint:
        raise DDPError(
            f"The model was made with other backbone weights: those of {expected.name} had the fingerprint "
            f"{expected.fingerprint[:12]}, and {found.name} has {found.fingerprint[:12]}."
        )
