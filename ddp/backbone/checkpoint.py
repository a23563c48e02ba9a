"""A backbone's weights under open_clip's names, whatever they were converted from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from ddp.backbone.local import mask_name
from ddp.backbone.spec import BackboneSpec
from ddp.base.errors import DDPError
from ddp.base.files import write_bytes

KINDS = (
    "ddp runs open_clip models with a standard ViT (class token, plain blocks) and CLIP's causal text tower and "
    "tokenizer and, in the format of `transformers`, SigLIP and SigLIP 2 of a fixed size, DINOv2 without SwiGLU, "
    "and plain ViTs."
)
TOKENIZER = "tokenizer.json"  # the file's bytes, kept among the text tower's weights


@dataclass(frozen=True)
class Checkpoint:
    spec: BackboneSpec
    weights: dict[str, Tensor]
    more_weights: Callable[[], dict[str, Tensor]] = dict  # a text tower's, where they can be left unread

    def all_weights(self) -> dict[str, Tensor]:
        return self.weights | self.more_weights()

    @property
    def shared_spec(self) -> BackboneSpec:
        """Without the path of local weights."""
        return self.spec.model_copy(update={"name": mask_name(self.spec.name)})

    def save(self, path: Path) -> None:
        write_bytes(path, save(self.all_weights(), {"spec": self.shared_spec.model_dump_json()}))

    @classmethod
    def load(cls, path: Path) -> Self:
        """The file is mapped, so what is never used is never read."""
        with safe_open(path, "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return cls(BackboneSpec.model_validate_json(file.metadata()["spec"]), weights)


def digest_weights(weights: dict[str, Tensor]) -> str:
    """The image positions are left out: they are interpolated, and machines round that differently."""
    digest = hashlib.sha256()
    for name in sorted(weights.keys() - {"visual.positional_embedding"}):
        digest.update(name.encode())
        digest.update(weights[name].reshape(-1).numpy().data)
    return digest.hexdigest()


def unsupported(name: str, reason: str) -> DDPError:
    return DDPError(f"The backbone {name} cannot be run exactly: {reason}. {KINDS}")


def unreachable(name: str, tried: str, error: Exception) -> DDPError:
    cause = str(error).strip().partition("\n")[0][:300]
    return DDPError(
        f"Cannot load the backbone {name}. Tried {tried}: {cause}\nTo use a local copy, name it as local-dir:FOLDER "
        "(open_clip_config.json and the weights), MODEL:WEIGHTS_FILE, or FOLDER (config.json and model.safetensors)."
    )


def check_size(name: str, image_size: int, patch: int) -> None:
    if image_size % patch:
        raise DDPError(f"backbone.image_size={image_size} should be a multiple of {patch}, the patch size of {name}.")
