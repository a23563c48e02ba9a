"""From a backbone's name to its checkpoint."""

from pathlib import Path

from ddp.backbone import from_transformers
from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.config import BackboneConfig

ALIASES = {"clip-b16": "ViT-B-16-quickgelu:openai", "dinov2-s": "facebook/dinov2-small"}


def load_checkpoint(config: BackboneConfig) -> Checkpoint:
    name = config.name
    source = ALIASES.get(name, name)
    image_size = config.image_size or (224 if name == "dinov2-s" else None)
    if (Path(source) / "open_clip_config.json").is_file():
        source = f"local-dir:{source}"
    if ":" not in source or Path(source).is_dir():
        return from_transformers.read(name, source, image_size)

    from ddp.backbone import from_open_clip  # importing open_clip takes seconds

    model, _, tag = source.partition(":")
    if model in ("hf-hub", "local-dir"):
        return from_open_clip.read(name, source, None, image_size)
    return from_open_clip.read(name, model, tag, image_size)
