"""Fetch and convert the backbone once, so that later stages need neither the network nor open_clip's loader."""

from ddp.backbone.config import BackboneConfig
from ddp.backbone.load import load_checkpoint
from ddp.base.errors import reporting
from ddp.base.files import write_json
from stages import layout


def main() -> None:
    checkpoint = load_checkpoint(layout.read_section("backbone", BackboneConfig))
    checkpoint.save(layout.BACKBONE)
    write_json(layout.BACKBONE_SPEC, checkpoint.spec.model_dump())


if __name__ == "__main__":
    with reporting():
        main()
