"""The photographs as the page shows them: upright JPEGs, drawn anew, without their metadata."""

import io
from pathlib import Path

from PIL import Image

from ddp.data.images import read_image

SMALL = 360  # pixels on the longer side
LARGE = 1800


def reduced(path: Path, side: int) -> bytes:
    def encoded(image: Image.Image) -> bytes:
        image.thumbnail((side, side))
        content = io.BytesIO()
        image.save(content, "JPEG", quality=82, comment=b"", xmp=b"")
        return content.getvalue()

    return read_image(path, encoded, least=side * 3 // 4)
