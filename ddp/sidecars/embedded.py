"""The metadata inside a photograph, which a sidecar would hide from photo managers unless it repeats it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL import IptcImagePlugin
from PIL.ImageFile import ImageFile

from ddp.base.errors import DDPError
from ddp.data.images import opened_image
from ddp.sidecars.packet import BLANK, Packet

IPTC_KEYWORDS = (2, 25)
NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def _keywords(image: ImageFile) -> list[str]:
    try:
        found = (IptcImagePlugin.getiptcinfo(image) or {}).get(IPTC_KEYWORDS) or []
    except (SyntaxError, OSError):
        return []
    keywords = []
    for keyword in [found] if isinstance(found, bytes) else found:
        try:
            text = keyword.decode()
        except UnicodeDecodeError:  # IPTC's older character set, which files seldom declare
            text = keyword.decode("latin-1")
        keywords.append(NOT_IN_XML.sub("", text).strip())
    return [keyword for keyword in keywords if keyword]


def _xmp(image: ImageFile) -> bytes:
    if image.format == "PNG" and "xmp" not in image.info:
        image.load()  # it may follow the pixels
    content = image.info.get("xmp") or b""
    with suppress(DDPError):  # photo managers cannot read a damaged packet either
        return Packet(content.strip(b"\0 \t\r\n")).content()
    return BLANK


@dataclass(frozen=True)
class Embedded:
    xmp: bytes
    keywords: list[str]  # IPTC's

    @classmethod
    def of(cls, photo: Path) -> Self:
        with opened_image(photo) as image:
            return cls(_xmp(image), _keywords(image))
