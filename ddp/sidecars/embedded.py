"""The metadata inside a photograph, which a sidecar would hide from photo managers unless it repeats it."""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from PIL import IptcImagePlugin
from PIL.ImageFile import ImageFile

from ddp.base.errors import DDPError
from ddp.data.images import opened_image
from ddp.sidecars.carried import CARRIED
from ddp.sidecars.packet import BLANK, Packet, Property

IPTC_KEYWORDS = 25
WINDOWS_KEYWORDS = 0x9C9E
WINDOWS_TAGS = range(0x9C9B, 0x9CA0)  # of EXIF; they hold UTF-16
NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def _clean(texts: list[str]) -> list[str]:
    return [clean for text in texts if (clean := NOT_IN_XML.sub("", text).strip())]


def _decode(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:  # the older character set of IPTC and EXIF, which files seldom declare
        return content.decode("latin-1")


def _read_iptc(image: ImageFile) -> dict[int, list[str]]:
    """The texts of each field of record 2."""
    try:
        found = IptcImagePlugin.getiptcinfo(image) or {}
    except (SyntaxError, OSError):
        return {}
    lists = {number: values for (record, number), values in found.items() if record == 2 and values}
    return {
        number: _clean([_decode(value or b"") for value in ([values] if isinstance(values, bytes) else values)])
        for number, values in lists.items()
    }


def _exif_text(tag: int, value: Any) -> str:
    if tag in WINDOWS_TAGS and not isinstance(value, str):
        return bytes(value).decode("utf-16-le", "ignore")
    if isinstance(value, str):  # Pillow has read its bytes as Latin-1
        value = value.encode("latin-1", "replace")
    return _decode(value) if isinstance(value, bytes) else str(value)


def _read_exif(image: ImageFile) -> dict[int, list[str]]:
    """The text of each tag that is carried. Photo managers cannot read a damaged one either."""
    found = {}
    for tag in (WINDOWS_KEYWORDS, *(tag for own in CARRIED for tag in own.exif)):
        with suppress(KeyError, SyntaxError, ValueError, TypeError, struct.error):
            found[tag] = _clean([_exif_text(tag, image.getexif()[tag])])
    return found


def _read_xmp(image: ImageFile) -> bytes:
    if image.format == "PNG" and "xmp" not in image.info:
        image.load()  # it may follow the pixels
    content = image.info.get("xmp") or b""
    with suppress(DDPError):  # photo managers cannot read a damaged packet either
        return Packet(content.strip(b"\0 \t\r\n")).content()
    return BLANK


@dataclass(frozen=True)
class Embedded:
    xmp: bytes = BLANK
    keywords: list[str] = field(default_factory=list)  # of IPTC and of Windows
    older: dict[Property, list[str]] = field(default_factory=dict)  # what IPTC or else EXIF has for a carried field

    @classmethod
    def of(cls, photo: Path) -> Self:
        with opened_image(photo) as image:
            xmp = _read_xmp(image)
            iptc = _read_iptc(image)
            exif = _read_exif(image)
        keywords = iptc.get(IPTC_KEYWORDS, []) + _clean("".join(exif.get(WINDOWS_KEYWORDS, [])).split(";"))
        older = {}
        for own in CARRIED:
            sources = [iptc.get(own.iptc) if own.iptc else None, *map(exif.get, own.exif)]
            if texts := next(filter(None, sources), None):
                older[own.place] = texts
        return cls(xmp, keywords, older)

    def fill(self, packet: Packet) -> None:
        """Give a sidecar those fields of IPTC and EXIF that it lacks."""
        for place, texts in self.older.items():
            if not packet.has(place):
                packet.create(place, texts)
