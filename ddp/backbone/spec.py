"""What identifies a backbone, and what is needed beside its weights to run it."""

from typing import Any, Literal

from pydantic import BaseModel

from ddp.base.errors import DDPError


class TowerSpec(BaseModel, frozen=True):
    heads: int
    activation: Literal["gelu", "gelu_tanh", "quick_gelu"]
    eps: float


class TokenizerSpec(BaseModel, frozen=True):
    """Of a text tower that brings a tokenizer.json, and reads sentences padded to its whole length."""

    pad: int
    end: int


class BackboneSpec(BaseModel, frozen=True):
    name: str
    fingerprint: str
    image_size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resize: Literal["squash, bilinear", "centre crop, bicubic"] = "squash, bilinear"
    image: TowerSpec
    text: TowerSpec | None = None
    tokenizer: TokenizerSpec | None = None  # None is CLIP's

    def require_text(self, needed_by: str) -> TowerSpec:
        if self.text is None:
            raise DDPError(
                f"{needed_by} needs a text tower, and the backbone {self.name} has none. "
                "Use siglip2-b, clip-b16 or another SigLIP or open_clip checkpoint."
            )
        return self.text


def _describe_computation(spec: BackboneSpec) -> dict[str, Any]:
    """All that decides the towers' results, beside their weights. How an image is resized is the method's choice."""
    values = spec.model_dump(exclude={"name", "fingerprint", "resize"})
    for tower in ("image", "text"):
        values |= {f"{tower}.{key}": value for key, value in (values.pop(tower) or {}).items()}
    return values


def check_backbone(expected: BackboneSpec, found: BackboneSpec) -> None:
    if expected.fingerprint != found.fingerprint:
        raise DDPError(
            f"The model was made with other backbone weights: those of {expected.name} had the fingerprint "
            f"{expected.fingerprint[:12]}, and {found.name} has {found.fingerprint[:12]}."
        )
    before = _describe_computation(expected)
    now = _describe_computation(found)
    if changed := [key for key in before if before[key] != now.get(key)]:
        differences = "; ".join(f"{key} is {now.get(key)}, and was {before[key]}" for key in changed)
        remedy = "Give the weights with the architecture and preprocessing that they had"
        if "quick_gelu" in before.values() and "image.activation" in changed:
            remedy += ", such as ViT-B-16-quickgelu:FILE"
        raise DDPError(f"{found.name} has the weights of {expected.name}, but runs otherwise: {differences}. {remedy}.")
