"""An extractor for one backbone or for A+B, with its shelves in the store."""

import math

from ddp.backbone.towers import Backbone
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Encoder
from ddp.features.extractor import Extractor
from ddp.features.probe import shelf_for


def partner_encoder(backbone: Backbone, encoder: Encoder) -> Encoder | None:
    if backbone.partner is None:
        return None
    tower = backbone.partner.image
    return Encoder(tower, len(tower.blocks), encoder.storable, encoder.regions)


def stored_extractor(
    backbone: Backbone, encoder: Encoder, runtime: Runtime, reserve: float, most: float = math.inf, quick: bool = False
) -> Extractor:
    """Each shelf may grow to `most` bytes, while `reserve` bytes of the disk stay free."""
    shelves = [shelf_for(encoder, backbone.spec, runtime, most, reserve, quick)] if encoder.storable else []
    second = partner_encoder(backbone, encoder)
    partner = (
        stored_extractor(backbone.partner, second, runtime, reserve, most, quick)
        if backbone.partner and second
        else None
    )
    return Extractor(encoder, runtime, shelves, partner, quick)
