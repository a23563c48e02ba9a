"""The photographs as the page shows them: upright JPEGs, drawn anew, without their metadata."""

import io
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ddp.data.images import read_image
from ddp.features.store import Shelf, thumbnails_folder
from ddp.review.album import Album
from ddp.tagger.shelves import RESERVE

SMALL = 360  # pixels on the longer side
LARGE = 1800


def reduced(path: Path, side: int) -> bytes:
    def encoded(image: Image.Image) -> bytes:
        image.thumbnail((side, side))
        content = io.BytesIO()
        image.save(content, "JPEG", quality=82, comment=b"", xmp=b"")
        return content.getvalue()

    return read_image(path, encoded, least=side * 3 // 4)


class Thumbnails:
    def __init__(self, album: Album) -> None:
        self.album = album
        self.shelf = Shelf(thumbnails_folder(), (), reserve=RESERVE)

    def of(self, row: int) -> bytes:
        digest = self.album.digests[row]
        if kept := self.shelf.read(digest):
            return bytes(kept)
        content = reduced(self.album.file(row), SMALL)
        with suppress(OSError):  # then the shelf keeps nothing
            self.shelf.folder.mkdir(mode=0o700, exist_ok=True)
        self.shelf.write(digest, content)
        return content
