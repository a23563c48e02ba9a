"""Put every image's features into the store, where the settings allow it. The output only says which they are."""

import logging

from ddp.base.errors import DDPError
from ddp.base.files import write_json
from ddp.features.probe import encoding_of
from stages import layout
from stages.launch import launch
from stages.session import Session

log = logging.getLogger("ddp")

REMEDY = (
    "Make room, as with `ddp cache --prune`, point DDP_CACHE elsewhere, or lower data.limit or backbone.image_size."
)


def fill_store(session: Session) -> None:
    (shelf,) = session.images.extractor.shelves
    rows = session.images.unstored()
    session.runtime.wait()  # so that all processes divide the same rows
    size = len(rows) * shelf.entry_bytes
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
    if shelf.refusal:
        raise DDPError(f"The feature store {shelf.refusal}. What it holds is kept. {REMEDY}")


def main() -> None:
    session = Session()
    if session.encoder.storable:
        fill_store(session)
    if session.runtime.leads:
        encoding = encoding_of(session.encoder, session.backbone.spec)
        write_json(layout.ENCODING, encoding | {"stored": session.encoder.storable})


if __name__ == "__main__":
    launch(main)
