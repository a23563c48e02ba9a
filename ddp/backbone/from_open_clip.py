"""Checkpoints with a text tower, read by open_clip."""

import json
import logging
import zipfile
from pathlib import Path
from typing import Any

import open_clip
import torch

from ddp.backbone.checkpoint import Checkpoint, check_size, digest_weights, unreachable, unsupported
from ddp.backbone.repository import Repository
from ddp.backbone.spec import BackboneSpec, TowerSpec
from ddp.base.errors import DDPError, join_some

log = logging.getLogger(__name__)

RANDOM = "random"
# Any other option of a tower changes its computation, and must be at its default.
FREE = {"layers", "width", "mlp_ratio", "ls_init_value", "norm_kwargs", "act_kwargs", "output_tokens"}
FREE_IMAGE = FREE | {"head_width", "patch_size", "image_size", "no_ln_pre", "patch_dropout", "pos_embed_type"}
FREE_TEXT = FREE | {"heads", "context_length"}


def read(name: str, model: str, tag: str | None, image_size: int | None) -> Checkpoint:
    """`model` is built in and has a `tag` (or a weights file, or RANDOM), or starts with hf-hub: or local-dir:."""
    try:
        config = open_clip.get_model_config(model)
    except (OSError, ValueError, RuntimeError) as error:
        raise unreachable(name, model, error) from None
    if config is None:
        raise DDPError(f"open_clip has no model {model!r}. Its ViTs are: {join_some(_list_vits(), most=100)}.")
    _check_kind(name, config)
    if image_size:
        check_size(name, image_size, config["vision_cfg"].get("patch_size", 16))
    published = open_clip.get_pretrained_cfg(model, tag) if tag else {}

    logging.disable(logging.ERROR)  # open_clip logs each failure before it raises it
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            pretrained = tag != RANDOM
            source = tag if pretrained else None
            clip = open_clip.create_model(model, source, force_image_size=image_size, require_pretrained=pretrained)
    except Exception as error:  # hubs, pickles and safetensors each have exceptions of their own
        raise unreachable(name, published.get("hf_hub") or f"{model} {tag or ''}".strip(), error) from None
    finally:
        logging.disable(logging.NOTSET)

    height, width = clip.visual.image_size
    if height != width:
        raise unsupported(name, "its images are not square")
    weights = {key.removeprefix("text."): value.float().contiguous() for key, value in clip.state_dict().items()}
    preprocess = open_clip.get_model_preprocess_cfg(clip)
    spec = BackboneSpec(
        name=name,
        fingerprint=digest_weights(weights),
        image_size=height,
        mean=preprocess["mean"],
        std=preprocess["std"],
        image=_describe_tower(clip.visual.transformer),
        text=_describe_tower(getattr(clip, "text", clip).transformer),
    )
    return Checkpoint(spec, weights)


def fetch_snapshot(name: str, pinned: str) -> str:
    """The folder of OWNER/NAME@REVISION on the hub."""
    repository = Repository(name, pinned)
    repository.file("open_clip_model.safetensors")
    return str(repository.file("open_clip_config.json").parent)


def check_activation(name: str, model: str, tag: str) -> None:
    """Weights do not say which GELU they were trained with, and the wrong one silently costs accuracy."""
    config = open_clip.get_model_config(model)
    if config is None:
        return
    _check_kind(name, config)
    if published := open_clip.get_pretrained_cfg(model, tag):
        wanted = published.get("quick_gelu", False)
    elif Path(tag).is_file():
        wanted = _file_wants_quick_gelu(Path(tag))
    else:
        return
    given = config.get("quick_gelu", False)
    other = model.removesuffix("-quickgelu") if given else f"{model}-quickgelu"
    if wanted is None and not given and other in open_clip.list_models():
        log.warning(
            "Running %s with plain GELU. If these are OpenAI's or MetaCLIP's weights, use %s:%s.", name, other, tag
        )
    elif wanted is not None and wanted != given:
        raise DDPError(f"{name} has a QuickGELU mismatch, which would silently cost accuracy. Use {other}:{tag}.")


def _file_wants_quick_gelu(file: Path) -> bool | None:
    """From the configuration beside it, or from the code in one of OpenAI's archives. None where nothing says."""
    if (beside := file.with_name("open_clip_config.json")).is_file():
        try:
            return bool(json.loads(beside.read_bytes())["model_cfg"].get("quick_gelu"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise DDPError(f"{beside} is not a configuration of open_clip.") from None
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if any(b"QuickGELU" in archive.read(member) for member in archive.namelist() if member.endswith(".py")):
                return True
    return None


def _list_vits() -> list[str]:
    return [model for model in open_clip.list_models() if model.startswith("ViT") and "SigLIP" not in model]


def _check_kind(name: str, config: dict[str, Any]) -> None:
    if not {"vision_cfg", "text_cfg"} <= config.keys() or "multimodal_cfg" in config:
        raise unsupported(name, "it is not a pair of an image and a text tower")
    if not isinstance(config["vision_cfg"].get("layers", 12), int):
        raise unsupported(name, "its image tower is a ResNet")
    towers = [("vision_cfg", FREE_IMAGE, open_clip.CLIPVisionCfg()), ("text_cfg", FREE_TEXT, open_clip.CLIPTextCfg())]
    for section, free, defaults in towers:
        for key, value in config[section].items():
            if key not in free and value != getattr(defaults, key, None):
                raise unsupported(name, f"it sets {section}.{key}={value}")


def _describe_tower(transformer: Any) -> TowerSpec:
    block = transformer.resblocks[0]
    activation = getattr(block.mlp.gelu, "approximate", "quick")
    names = {"none": "gelu", "tanh": "gelu_tanh", "quick": "quick_gelu"}
    values = {"heads": block.attn.num_heads, "activation": names[activation], "eps": block.ln_1.eps}
    return TowerSpec.model_validate(values)
