"""Fetch the backbone and, for PromptKD, its teacher."""

from ddp.backbone.load import load_checkpoint
from stages.dpc import layout


def main() -> None:
    config = layout.read_config()
    wanted = {"student": config.backbone} | ({"teacher": config.teacher} if config.kind.distils else {})
    for role, settings in wanted.items():
        checkpoint = load_checkpoint(settings)
        checkpoint.spec.require_text("DPC")
        checkpoint.save(layout.BACKBONES / f"{role}.safetensors")
