"""DINOv2 and plain ViT repositories, converted to the weights of open_clip's vision transformer."""

import json
import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ddp.backbone.checkpoint import Checkpoint, check_size, fingerprint, unreachable, unsupported
from ddp.backbone.spec import BackboneSpec, TowerSpec

# open_clip's name for each part of a block, and the source's.
PARTS = {
    "dinov2": {"ln_1": "norm1", "ln_2": "norm2", "mlp.c_fc": "mlp.fc1", "mlp.c_proj": "mlp.fc2"},
    "vit": {
        "ln_1": "layernorm_before",
        "ln_2": "layernorm_after",
        "mlp.c_fc": "intermediate.dense",
        "mlp.c_proj": "output.dense",
    },
}
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "quick_gelu": "quick_gelu"}


def read(name: str, repository: str, image_size: int | None) -> Checkpoint:
    """`repository` is a folder, or a name on the Hugging Face hub."""
    config = json.loads(_file(name, repository, "config.json").read_bytes())
    kind, activation = config.get("model_type"), config.get("hidden_act", "gelu")
    if kind not in PARTS:
        raise unsupported(name, f"its type is {kind}")
    if config.get("use_swiglu_ffn") or activation not in ACTIVATIONS:
        raise unsupported(name, "its MLP is not a GELU between two linear layers")
    if not config.get("qkv_bias", True) or config.get("num_channels", 3) != 3:
        raise unsupported(name, "it has no attention bias, or does not take RGB")
    image_size = image_size or config["image_size"]
    check_size(name, image_size, config["patch_size"])
    preprocess = json.loads(_file(name, repository, "preprocessor_config.json").read_bytes())
    try:
        stored = load_file(_file(name, repository, "model.safetensors"))
        source = {key.removeprefix(f"{kind}."): value.float() for key, value in stored.items()}
        weights = _convert(source, config, image_size // config["patch_size"])
    except (SafetensorError, KeyError) as error:
        raise unreachable(name, "its model.safetensors, which is damaged or lacks a tensor", error) from None
    tower = {"heads": config["num_attention_heads"], "activation": ACTIVATIONS[activation]}
    spec = BackboneSpec(
        name=name,
        fingerprint=fingerprint(weights),
        image_size=image_size,
        mean=preprocess["image_mean"],
        std=preprocess["image_std"],
        image=TowerSpec(**tower, eps=config["layer_norm_eps"]),
    )
    return Checkpoint(spec, weights)


def _file(name: str, repository: str, file: str) -> Path:
    if Path(repository).is_dir():
        path = Path(repository, file)
        if not path.is_file():
            raise unreachable(name, str(path), FileNotFoundError("no such file"))
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:  # the hub's client passes on those of its HTTP library
        raise unreachable(name, f"a folder of that name, then {repository}/{file} on huggingface.co", error) from None


def _convert(source: dict[str, Tensor], config: dict[str, Any], side: int) -> dict[str, Tensor]:
    first, grid = source["embeddings.position_embeddings"][0].tensor_split([1])
    if len(grid) != side**2:
        square = grid.T.unflatten(1, (math.isqrt(len(grid)), -1))
        grid = F.interpolate(square[None], (side, side), mode="bicubic")[0].flatten(1).T
    weights = {
        "conv1.weight": source["embeddings.patch_embeddings.projection.weight"],
        "class_embedding": source["embeddings.cls_token"].flatten(),
        # conv1 has no bias. Adding it to every patch's position is the same.
        "positional_embedding": torch.cat([first, grid + source["embeddings.patch_embeddings.projection.bias"]]),
    }
    parts = PARTS[config["model_type"]] | {"attn.out_proj": "attention.output.dense"}
    for kind in ("weight", "bias"):
        weights[f"ln_post.{kind}"] = source[f"layernorm.{kind}"]
    for index in range(config["num_hidden_layers"]):
        old, new = f"encoder.layer.{index}", f"transformer.resblocks.{index}"
        for kind in ("weight", "bias"):
            weights |= {f"{new}.{ours}.{kind}": source[f"{old}.{theirs}.{kind}"] for ours, theirs in parts.items()}
            qkv = [source[f"{old}.attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            weights[f"{new}.attn.in_proj_{kind}"] = torch.cat(qkv)
        if config["model_type"] == "dinov2":
            weights |= {f"{new}.ls_{n}.gamma": source[f"{old}.layer_scale{n}.lambda1"] for n in (1, 2)}
    return {f"visual.{key}": value.contiguous() for key, value in weights.items()}
