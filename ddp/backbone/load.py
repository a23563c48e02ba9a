"""From a backbone's name to its checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from ddp.backbone import from_transformers
from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.local import remember_place
from ddp.backbone.naming import resolve_alias, split_pair, split_prefix
from ddp.backbone.repository import Repository
from ddp.backbone.spec import BackboneSpec, check_backbone
from ddp.base.errors import DDPError
from ddp.sections import BackboneConfig


def load_checkpoints(config: BackboneConfig, made_with: Sequence[BackboneSpec] = ()) -> list[Checkpoint]:
    """One, or for A+B the main one and its partner. B is the main one, unless only A has a text tower.

    For a saved model, `made_with` is what they must be.
    """
    names = split_pair(config.name)
    if made_with and len(names) != len(made_with):
        raise DDPError(f"The model was made with {'+'.join(spec.name for spec in made_with)}, unlike {config.name}.")
    found = [_read(name, config.image_size if len(made_with) < 2 else None, made_with) for name in reversed(names)]
    for checkpoint in found:
        remember_place(checkpoint.spec.name, checkpoint.spec.fingerprint)
    found.sort(key=lambda checkpoint: checkpoint.spec.text is None)
    for index, expected in enumerate(made_with):
        if found[index].spec.image_size != expected.image_size:
            found[index] = _read(found[index].spec.name, expected.image_size, made_with)
        check_backbone(expected, found[index].spec)
    return found


def load_checkpoint(config: BackboneConfig, made_with: BackboneSpec | None = None) -> Checkpoint:
    """For a method that takes one backbone as it is."""
    if len(split_pair(config.name)) > 1 or config.regions or config.tiles:
        raise DDPError("A+B, backbone.regions and backbone.tiles are for DDP's `fast` recipe.")
    return load_checkpoints(config, [made_with] if made_with else [])[0]


def _read(name: str, image_size: int | None, made_with: Sequence[BackboneSpec]) -> Checkpoint:
    source, default_size, revision, repository = resolve_alias(name)
    image_size = image_size or default_size
    if (Path(source) / "open_clip_config.json").is_file():
        source = f"local-dir:{source}"
    model, tag = split_prefix(source)
    if not model:
        return from_transformers.read(Repository(name, source, made_with, revision), image_size)

    from ddp.backbone import from_open_clip  # importing open_clip takes seconds

    if repository:
        _, at, asked = tag.partition("@")
        weights = Repository(name, repository + at + asked, usual=revision).file("open_clip_model.safetensors")
        return from_open_clip.read(name, model, str(weights), image_size)
    if model == "hf-hub" and "@" in tag:
        source = f"local-dir:{from_open_clip.fetch_snapshot(name, tag)}"
    if model in ("hf-hub", "local-dir"):
        return from_open_clip.read(name, source, None, image_size)
    if "@" in tag and not Path(tag).exists():
        raise DDPError(
            f"{name}: open_clip's tags have no revisions. Name the repository, as hf-hub:OWNER/NAME@REVISION."
        )
    if not made_with:  # a saved model goes on with the activation that it was trained with
        from_open_clip.check_activation(name, model, tag)
    return from_open_clip.read(name, model, tag, image_size)
