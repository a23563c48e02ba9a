"""Small backbones with random weights, and small data."""

import json
from functools import partial

import numpy as np
import open_clip
import torch
from open_clip.transformer import VisionTransformer
from PIL import Image
from safetensors.torch import save_file

from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import take_prefix
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.methods.prompts.placement import Placement, choose_encoder
from ddp.sections import BackboneConfig

SIZE = 32
CLIP = {
    "embed_dim": 48,
    "quick_gelu": True,
    "vision_cfg": {
        "image_size": SIZE,
        "patch_size": 8,
        "layers": 6,
        "width": 64,
        "head_width": 32,
        "ls_init_value": 0.7,
    },
    "text_cfg": {"width": 32, "heads": 2, "layers": 2},
}
COLOURS = {"blue": (0, 0, 255), "green": (0, 200, 0), "red": (255, 0, 0), "yellow": (255, 255, 0)}


def seeded(shapes, seed):
    """Weights that depend on no library's initialisation, with biases and norms that are not trivial."""
    random, weights = np.random.RandomState(seed), {}
    for name, shape in sorted(shapes.items()):
        spread = (
            0.1
            if len(shape) < 2
            else 0.02
            if "embedding" in name and "proj" not in name
            else np.prod(shape[1:]) ** -0.5
        )
        centre = len(shape) == 1 and name.endswith(("weight", "gamma", "lambda1"))
        weights[name] = torch.tensor(random.normal(centre, spread, shape), dtype=torch.float32)
    return weights


def write_clip(folder, seed=0, config=CLIP):
    clip = open_clip.CLIP(**config).eval().requires_grad_(False)
    weights = seeded({name: tuple(value.shape) for name, value in clip.state_dict().items()}, seed)
    weights["logit_scale"] = torch.tensor(4.6052)
    clip.load_state_dict(weights)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return clip


def write_dinov2(folder, seed=0):
    width, depth = 64, 6
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 17, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 8, 8), "layernorm": (width,)}
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        square = ["attention.query", "attention.key", "attention.value", "output.dense"]
        layers |= {f"{block}.attention.{name}": (width, width) for name in square}
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        layers |= {f"{block}.norm{n}": (width,) for n in (1, 2)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    config = {"model_type": "dinov2", "hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": 2}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(seeded(shapes, seed), folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(
        json.dumps(config | {"image_size": SIZE, "patch_size": 8, "layer_norm_eps": 1e-6})
    )
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))


WORDS = ["<pad>", "<eos>", "<unk>", *"a photo of this is containing without hot dog cat .".split(), *COLOURS]  # noqa: SIM905


def write_source_model(folder, model, seed=0):
    """A model of `transformers`, with seeded weights."""
    weights = seeded({name: tuple(value.shape) for name, value in model.state_dict().items()}, seed)
    weights |= {name: 30 * value for name, value in weights.items() if "token_embedding" in name}
    weights |= {name: torch.tensor([3.0]) for name in weights if name == "logit_scale"}
    model.load_state_dict(weights)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return model.eval().requires_grad_(False)


def write_siglip(folder):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    tower = {"hidden_size": 48, "intermediate_size": 72, "num_attention_heads": 3, "num_hidden_layers": 3}
    text = tower | {"vocab_size": len(WORDS), "max_position_embeddings": 32, "bos_token_id": 0, "eos_token_id": 1}
    config = SiglipConfig(text_config=text, vision_config=tower | {"image_size": SIZE, "patch_size": 8})
    model = write_source_model(folder, SiglipModel(config))
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    return model


def settings(**changes):
    """settings(train__epochs=2) on the CPU."""
    return Config().updated(
        {"runtime.device": "cpu"} | {key.replace("__", "."): value for key, value in changes.items()}
    )


def runtime(**changes):
    return Runtime.of(settings(**{f"runtime__{key}": value for key, value in changes.items()}).runtime)


def backbone(name, on=None, size=None):
    on = on or runtime()
    return Backbone(load_checkpoint(BackboneConfig(name=str(name), image_size=size)), on.device, on.dtype)


def as_open_clip(dino):
    """open_clip's own vision transformer, with the tiny DINOv2's converted weights."""
    norm = partial(torch.nn.LayerNorm, eps=1e-6)
    vit = VisionTransformer(32, 8, 64, 6, 2, 4, ls_init_value=1, output_dim=64, no_ln_pre=True, norm_layer=norm)
    vit.load_state_dict(take_prefix("visual.", dino.checkpoint.weights) | {"proj": torch.eye(64)})
    return vit.eval().requires_grad_(False)


def placement(backbone, prompts):
    return Placement(choose_encoder(backbone, prompts, augmented=True), prompts)


def images(backbone, paths, config, on=None):
    """Without a store."""
    encoder = choose_encoder(backbone, config.prompts, config.train.augment)
    return Images(Extractor(encoder, on or runtime()), paths)


def pixels(count, seed=0, size=SIZE):
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def picture(names, seed):
    """Grey noise with a square of each named colour."""
    random = np.random.RandomState(seed)
    values = random.randint(100, 156, (SIZE, SIZE, 3)).astype(np.uint8)
    for name, corner in zip(names, random.permutation(4), strict=False):
        top, left = 16 * (corner // 2), 16 * (corner % 2)
        values[top : top + 16, left : left + 16] = COLOURS[name]
    return Image.fromarray(values)


def write_table(folder, train=37, test=21, classes=tuple(COLOURS), seed=0):
    """Pictures of one or two colours, and their label table."""
    folder.mkdir(parents=True, exist_ok=True)
    random, lines = np.random.RandomState(seed), ["image,labels,split"]
    for index in range(train + test):
        names = sorted({classes[index % len(classes)], *random.choice(classes, random.randint(2))})
        picture(names, 1000 * seed + index).save(folder / f"{index:03}.png")
        lines.append(f"{index:03}.png,{'|'.join(names)},{'train' if index < train else 'test'}")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")
    return folder / "labels.csv"


def write_library(folder, each, seed=0):
    """A folder for each colour."""
    for number, colour in enumerate(COLOURS):
        (folder / colour).mkdir(parents=True)
        for index in range(each):
            picture([colour], 10_000 * seed + 100 * number + index).save(folder / colour / f"{index}.png")
    return folder
