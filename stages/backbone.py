"""Fetch and convert the backbone once, so that later stages need neither the network nor open_clip's loader."""

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.load import load_checkpoints
from ddp.base.arrays import write_arrays
from ddp.base.files import write_json
from ddp.experiments import layout
from ddp.sections import BackboneConfig


def main() -> None:
    first, *others = load_checkpoints(layout.read_section("backbone", BackboneConfig))
    first.save(layout.BACKBONE)
    described = first.shared_spec.model_dump()
    if others:
        (partner,) = others
        Checkpoint(partner.spec, partner.weights).save(layout.PARTNER)
        described["partner"] = partner.shared_spec.model_dump()
    else:
        write_arrays(layout.PARTNER, {})  # DVC wants every output
    write_json(layout.BACKBONE_SPEC, described)
