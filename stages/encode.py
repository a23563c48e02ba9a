"""Put every image's features into the store, where the settings allow it. The output only says which they are."""

import logging

from ddp.base.errors import DDPError
from ddp.base.files import write_json
from ddp.experiments import layout
from ddp.features.probe import describe_encoding
from ddp.methods.prompts.placement import choose_encoder
from ddp.sections import BackboneConfig, PromptsConfig, RuntimeConfig, TrainConfig
from stages.session import Session

log = logging.getLogger("ddp")

REMEDY = (
    "Make room, as with `ddp cache --prune`, point DDP_CACHE elsewhere, set backbone.regions=32, or lower data.limit."
)


def fill_store(session: Session) -> None:
    caches = [cache for part in session.images.extractor.each for cache in part.caches]
    cache = caches[0]
    rows = session.images.list_unstored()
    session.runtime.wait()  # so that all processes divide the same rows
    size = sum(each.entry_bytes for each in caches for row in rows if session.index.digests[row] not in each)
    count = f"{len(rows):,} of {len(session.index.images):,}"
    log.info("Encoding %s images, which adds %.3g GB to %s.", count, size / 1e9, cache.folder.parent)
    if size > (free := cache.free_bytes()):
        raise DDPError(f"The feature store needs {size / 1e9:.2f} GB more, and {free / 1e9:.2f} GB are free. {REMEDY}")
    session.images.encode(rows, session.runtime)
    if refusal := max(each.refusal for each in caches):
        raise DDPError(f"The feature store {refusal}. What it holds is kept. {REMEDY}")


def main() -> None:
    session = Session()
    prompts = layout.read_section("prompts", PromptsConfig)
    augment = layout.read_section("train", TrainConfig).augment
    if not prompts.enabled:  # all else reads the final tokens
        prompts = PromptsConfig(visual=False)
        augment = False
    session.encoder = choose_encoder(
        session.backbone, prompts, augment, layout.read_section("backbone", BackboneConfig)
    )
    if session.encoder.storable and layout.read_plan("encode")["needed"]:
        fill_store(session)
    if session.runtime.leads:
        encoding = describe_encoding(session.encoder, session.backbone.spec)
        partner = layout.read_partner()
        more = {"stored": session.encoder.storable, "partner": partner and partner.model_dump(exclude={"name"})}
        asked = {"precision": layout.read_section("runtime", RuntimeConfig).precision}
        write_json(layout.ENCODING, encoding | more | asked)
