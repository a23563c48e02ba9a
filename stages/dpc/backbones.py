"""Fetch the backbone and, for PromptKD, its teacher."""

import torch

from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.errors import reporting
from stages.dpc import layout


def main() -> None:
    config = layout.read_config()
    wanted = {"student": config.backbone} | ({"teacher": config.teacher} if config.learner.name == "promptkd" else {})
    for role, settings in wanted.items():
        checkpoint = load_checkpoint(settings)
        Backbone(checkpoint, torch.device("cpu")).text_tower("DPC")
        checkpoint.save(layout.BACKBONES / f"{role}.safetensors")


if __name__ == "__main__":
    with reporting():
        main()
