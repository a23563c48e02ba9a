"""Put every image's features into the store, where the settings allow it. The output only says which they are."""

import logging

from ddp.base.errors import DDPError
from ddp.base.files import write_json
from ddp.compute.config import RuntimeConfig
from ddp.features.probe import encoding_of
from stages import layout
from stages.launch import launch
from stages.session import Session

log = logging.getLogger("ddp")

REMEDY = (
    "Make room, as with `ddp cache --prune`, point DDP_CACHE elsewhere, set backbone.regions=32, or lower data.limit."
)


def fill_store(session: Session) -> None:
    shelves = [shelf for part in session.images.extractor.each for shelf in part.shelves]
    shelf = shelves[0]
    rows = session.images.unstored()
    session.runtime.wait()  # so that all processes divide the same rows
    size = sum(each.entry_bytes for each in shelves for row in rows if session.index.digests[row] not in each)
    total = len(session.index.images)
    log.info(
        "Encoding %s of %s images, which adds %.3g GB to %s.",
        f"{len(rows):,}",
        f"{total:,}",
        size / 1e9,
        shelf.folder.parent,
    )
    if size > (free := shelf.free_bytes()):
        raise DDPError(f"The feature store needs {size / 1e9:.2f} GB more, and {free / 1e9:.2f} GB are free. {REMEDY}")
    session.images.encode(rows, session.runtime)
    if refusal := max(each.refusal for each in shelves):
        raise DDPError(f"The feature store {refusal}. What it holds is kept. {REMEDY}")


def main() -> None:
    session = Session()
    if session.encoder.storable:
        fill_store(session)
    if session.runtime.leads:
        encoding = encoding_of(session.encoder, session.backbone.spec)
        partner = layout.read_partner()
        more = {"stored": session.encoder.storable, "partner": partner and partner.model_dump(exclude={"name"})}
        asked = {"precision": layout.read_section("runtime", RuntimeConfig).precision}
        write_json(layout.ENCODING, encoding | more | asked)


if __name__ == "__main__":
    launch(main)
