"""DINOv2, plain ViT and SigLIP repositories, with their weights under the names of open_clip's towers.

The weights are only renamed, and `transformers` itself is not imported, which would double a prediction's start-up.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.checkpoint import TOKENIZER, Checkpoint, check_size, digest_weights, unreachable, unsupported
from ddp.backbone.layers import Weights
from ddp.backbone.repository import Repository
from ddp.backbone.spec import BackboneSpec, TokenizerSpec, TowerSpec
from ddp.base.arrays import take_prefix

# open_clip's name for each part of a block, and the source's.
MLP = {"mlp.c_fc": "mlp.fc1", "mlp.c_proj": "mlp.fc2"}
ATTENTION = {part: f"attention.attention.{part}" for part in ("query", "key", "value")}
ATTENTION |= {"attn.out_proj": "attention.output.dense"}
DINOV2 = ATTENTION | MLP | {"ln_1": "norm1", "ln_2": "norm2"}
VIT = ATTENTION | {"ln_1": "layernorm_before", "ln_2": "layernorm_after"}
VIT |= {"mlp.c_fc": "intermediate.dense", "mlp.c_proj": "output.dense"}
SIGLIP = MLP | {"ln_1": "layer_norm1", "ln_2": "layer_norm2", "attn.out_proj": "self_attn.out_proj"}
SIGLIP |= {part: f"self_attn.{part[0]}_proj" for part in ("query", "key", "value")}
PARTS = {"dinov2": DINOV2, "dinov2_with_registers": DINOV2, "vit": VIT}

ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "quick_gelu": "quick_gelu"}
# SigLIP's config.json leaves out whatever is at these values.
SIGLIP_DEFAULTS = {
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "patch_size": 16,
}


def read(repository: Repository, image_size: int | None) -> Checkpoint:
    name = repository.name
    config = repository.json("config.json")
    kind = config.get("model_type")
    if kind != "siglip" and kind not in PARTS:
        raise unsupported(name, "it takes images of any shape" if kind == "siglip2" else f"its type is {kind}")
    try:
        return (_read_siglip if kind == "siglip" else _read_image_only)(repository, config, image_size)
    except KeyError as error:
        raise unreachable(name, "its config.json and model.safetensors, which lack something", error) from None


def _read_tower(name: str, config: dict[str, Any]) -> TowerSpec:
    activation = config.get("hidden_act", "gelu")
    if config.get("use_swiglu_ffn") or activation not in ACTIVATIONS:
        raise unsupported(name, "its MLP is not a GELU between two linear layers")
    if not config.get("qkv_bias", True) or config.get("num_channels", 3) != 3:
        raise unsupported(name, "it has no attention bias, or does not take RGB")
    values = {"heads": config["num_attention_heads"], "activation": ACTIVATIONS[activation]}
    return TowerSpec(**values, eps=config["layer_norm_eps"])


def _rename(source: Weights, names: dict[str, str]) -> Weights:
    """The weight and the bias of each of the source's layers, under our name for it."""
    kinds = ("weight", "bias")
    return {f"{ours}.{kind}": source[f"{theirs}.{kind}"] for ours, theirs in names.items() for kind in kinds}


def _rename_blocks(layers: Weights, parts: dict[str, str]) -> Weights:
    weights: Weights = {}
    for index in {name.partition(".")[0] for name in layers}:
        source = take_prefix(f"{index}.", layers)
        block = _rename(source, parts)
        for kind in ("weight", "bias"):
            projections = [block.pop(f"{part}.{kind}") for part in ("query", "key", "value")]
            block[f"attn.in_proj_{kind}"] = torch.cat(projections)
        if "layer_scale1.lambda1" in source:
            block |= {f"ls_{n}.gamma": source[f"layer_scale{n}.lambda1"] for n in (1, 2)}
        weights |= {f"transformer.resblocks.{index}.{key}": value for key, value in block.items()}
    return weights


def _resize_positions(grid: Tensor, side: int, bias: Tensor, antialias: bool = False) -> Tensor:
    """For side × side patches. conv1 has no bias, and adding it to every patch's position is the same."""
    if len(grid) != side**2:
        square = grid.T.unflatten(1, (math.isqrt(len(grid)), -1))
        grid = F.interpolate(square[None], (side, side), mode="bicubic", antialias=antialias)[0].flatten(1).T
    return grid + bias


def _name_visual(weights: Weights) -> Weights:
    return {f"visual.{key}": value.contiguous() for key, value in weights.items()}


def _build_spec(repository: Repository, weights: Weights, image_size: int, **towers: Any) -> BackboneSpec:
    mean, std = repository.normalisation()
    identity = {"name": repository.name, "fingerprint": digest_weights(weights)}
    return BackboneSpec.model_validate(identity | {"image_size": image_size, "mean": mean, "std": std} | towers)


def _read_image_only(repository: Repository, config: dict[str, Any], image_size: int | None) -> Checkpoint:
    kind = config["model_type"]
    tower = _read_tower(repository.name, config)
    image_size = image_size or config["image_size"]
    check_size(repository.name, image_size, config["patch_size"])
    source = {key.removeprefix(f"{kind}."): value for key, value in repository.tensors().items()}
    registers = kind == "dinov2_with_registers"
    first, grid = source["embeddings.position_embeddings"][0].tensor_split([1])
    bias = source["embeddings.patch_embeddings.projection.bias"]
    positions = _resize_positions(grid, image_size // config["patch_size"], bias, registers)
    weights = {
        "conv1.weight": source["embeddings.patch_embeddings.projection.weight"],
        "class_embedding": source["embeddings.cls_token"].flatten(),
        "positional_embedding": torch.cat([first, positions]),
    }
    if registers:
        weights["registers"] = source["embeddings.register_tokens"][0]
    weights |= _rename(source, {"ln_post": "layernorm"})
    weights = _name_visual(weights | _rename_blocks(take_prefix("encoder.layer.", source), PARTS[kind]))
    return Checkpoint(_build_spec(repository, weights, image_size, image=tower), weights)


def _read_siglip(repository: Repository, config: dict[str, Any], image_size: int | None) -> Checkpoint:
    """The fingerprint leaves out the text tower, which prediction never reads."""
    name = repository.name
    vision = SIGLIP_DEFAULTS | config.get("vision_config", {})
    towers = {
        "image": _read_tower(name, vision),
        "text": _read_tower(name, SIGLIP_DEFAULTS | config.get("text_config", {})),
    }
    patch = vision["patch_size"]
    image_size = image_size or vision["image_size"] // patch * patch  # some leave the last few pixels unread
    check_size(name, image_size, patch)
    stored = repository.tensors(("vision_model.", "logit_"))
    source = take_prefix("vision_model.", stored)
    grid = source["embeddings.position_embedding.weight"]
    weights = {
        "conv1.weight": source["embeddings.patch_embedding.weight"],
        "positional_embedding": _resize_positions(grid, image_size // patch, source["embeddings.patch_embedding.bias"]),
    }
    weights |= _rename(source, {"ln_post": "post_layernorm"})
    weights |= {key: value for key, value in source.items() if key.startswith("head.")}
    weights = _name_visual(weights | _rename_blocks(take_prefix("encoder.layers.", source), SIGLIP))
    weights |= {key: stored[key].reshape(()) for key in ("logit_scale", "logit_bias")}
    # SigLIP 2 has a token for padding, and SigLIP pads with its end token. Their config.json says neither rightly.
    pads_with_end = repository.json("tokenizer_config.json").get("pad_token") == "</s>"
    tokenizer = TokenizerSpec(pad=1 if pads_with_end else 0, end=1)
    spec = _build_spec(repository, weights, image_size, tokenizer=tokenizer, **towers)
    return Checkpoint(spec, weights, partial(_read_siglip_text, repository))


def _read_siglip_text(repository: Repository) -> Weights:
    source = take_prefix("text_model.", repository.tensors(("text_model.",)))
    weights = {
        "token_embedding.weight": source["embeddings.token_embedding.weight"],
        "positional_embedding": source["embeddings.position_embedding.weight"],
        TOKENIZER: torch.from_numpy(np.fromfile(repository.file(TOKENIZER), np.uint8)),
    }
    weights |= _rename(source, {"ln_final": "final_layer_norm", "head": "head"})
    return weights | _rename_blocks(take_prefix("encoder.layers.", source), SIGLIP)
