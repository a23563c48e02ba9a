"""From a backbone's name to its checkpoint."""

from pathlib import Path

from ddp.backbone import from_transformers
from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.config import BackboneConfig
from ddp.backbone.naming import meaning, prefix_and_rest
from ddp.backbone.spec import BackboneSpec, check_backbone
from ddp.base.errors import DDPError


def load_checkpoint(config: BackboneConfig, made_with: BackboneSpec | None = None) -> Checkpoint:
    """For a saved model, `made_with` is what the checkpoint must be."""
    if made_with is None:
        return _read(config, new_model=True)
    checkpoint = _read(config.updated({"image_size": made_with.image_size}), new_model=False)
    check_backbone(made_with, checkpoint.spec)
    return checkpoint


def _read(config: BackboneConfig, new_model: bool) -> Checkpoint:
    name = config.name
    source, default_size = meaning(name)
    image_size = config.image_size or default_size
    if (Path(source) / "open_clip_config.json").is_file():
        source = f"local-dir:{source}"
    model, tag = prefix_and_rest(source)
    if not model:
        return from_transformers.read(name, source, image_size)

    from ddp.backbone import from_open_clip  # importing open_clip takes seconds

    if model == "hf-hub" and "@" in tag:
        source = f"local-dir:{from_open_clip.snapshot(name, tag)}"
    if model in ("hf-hub", "local-dir"):
        return from_open_clip.read(name, source, None, image_size)
    if "@" in tag and not Path(tag).exists():
        raise DDPError(
            f"{name}: open_clip's tags have no revisions. Name the repository, as hf-hub:OWNER/NAME@REVISION."
        )
    if new_model:  # a saved model goes on with the activation that it was trained with
        from_open_clip.check_activation(name, model, tag)
    return from_open_clip.read(name, model, tag, image_size)
