"""The metadata inside a photograph, and the fields of it that a new sidecar repeats.

Photo managers stop reading those in the photograph once it has a sidecar. No others are repeated. A date or an
orientation in a sidecar would overrule the photograph's own, and a position or a serial number would be left behind
when the photograph is cleaned of it.
"""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image, IptcImagePlugin, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from ddp.base.errors import DDPError
from ddp.data.images import open_undecoded
from ddp.data.raw import is_raw
from ddp.sidecars.fields import FIELDS
from ddp.sidecars.packet import BLANK, Packet, Property

NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "MP": "http://ns.microsoft.com/photo/1.2/",
}
IPTC_KEYWORDS = 25
WINDOWS_KEYWORDS = 0x9C9E
WINDOWS_TAGS = range(0x9C9B, 0x9CA0)  # of EXIF; they hold UTF-16
TIFF_START = re.compile(rb"II\*\0|MM\0\*|IIR[OS]|MMOR|IIU\0")  # with Olympus's and Panasonic's own marks
XMP_PACKET = re.compile(rb"<x:xmpmeta.*?</x:xmpmeta>", re.DOTALL)
NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


class Carried(NamedTuple):
    """A field of XMP, and where the older standards keep the same."""

    place: Property
    iptc: int | None = None  # its number in IPTC's record 2
    exif: tuple[int, ...] = ()  # EXIF's own tag, and then that of Windows


def _carry(name: str, container: str = "", iptc: int | None = None, exif: tuple[int, ...] = ()) -> Carried:
    prefix, _, own = name.partition(":")
    return Carried(Property(prefix, NAMESPACES[prefix], own, container), iptc, exif)


CARRIED = (
    _carry("dc:creator", "Seq", iptc=80, exif=(0x013B, 0x9C9D)),
    _carry("dc:rights", "Alt", iptc=116, exif=(0x8298,)),
    _carry("dc:description", "Alt", iptc=120, exif=(0x010E, 0x9C9C)),
    _carry("dc:title", "Alt", iptc=5, exif=(0x9C9B,)),
    _carry("dc:publisher", "Bag"),
    _carry("xmp:Rating", exif=(0x4746,)),
    _carry("xmp:Label"),
    _carry("digiKam:ColorLabel"),
    _carry("digiKam:PickLabel"),
    _carry("xmpRights:Marked"),
    _carry("xmpRights:UsageTerms", "Alt"),
    _carry("xmpRights:WebStatement"),
    _carry("photoshop:Headline", iptc=105),
    _carry("photoshop:Credit", iptc=110),
    _carry("photoshop:Source", iptc=115),
    _carry("photoshop:Instructions", iptc=40),
    _carry("photoshop:AuthorsPosition", iptc=85),
    _carry("photoshop:CaptionWriter", iptc=122),
    _carry("Iptc4xmpCore:CreatorContactInfo"),
    _carry("Iptc4xmpCore:Location", iptc=92),
    _carry("photoshop:City", iptc=90),
    _carry("photoshop:State", iptc=95),
    _carry("photoshop:Country", iptc=101),
    _carry("Iptc4xmpCore:CountryCode", iptc=100),
    _carry("Iptc4xmpExt:PersonInImage", "Bag"),
    _carry("mwg-rs:Regions"),  # named faces
    _carry("MP:RegionInfo"),
    *(Carried(field.place) for field in FIELDS),
)


def _clean(texts: list[str]) -> list[str]:
    return [clean for text in texts if (clean := NOT_IN_XML.sub("", text).strip())]


def _decode(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:  # the older character set of IPTC and EXIF, which files seldom declare
        return content.decode("latin-1")


def _read_iptc(image: Image.Image) -> dict[int, list[str]]:
    """The texts of each field of record 2."""
    try:
        found = (isinstance(image, ImageFile) and IptcImagePlugin.getiptcinfo(image)) or {}
    except (SyntaxError, OSError):
        return {}
    lists = {number: values for (record, number), values in found.items() if record == 2 and values}
    return {
        number: _clean([_decode(value or b"") for value in ([values] if isinstance(values, bytes) else values)])
        for number, values in lists.items()
    }


def _decode_exif(tag: int, value: Any) -> str:
    if tag in WINDOWS_TAGS and not isinstance(value, str):
        return bytes(value).decode("utf-16-le", "ignore")
    if isinstance(value, str):  # Pillow has read its bytes as Latin-1
        value = value.encode("latin-1", "replace")
    return _decode(value) if isinstance(value, bytes) else str(value)


def _read_exif(image: Image.Image) -> dict[int, list[str]]:
    """The text of each tag that is carried. Photo managers cannot read a damaged one either."""
    found = {}
    for tag in (WINDOWS_KEYWORDS, *(tag for own in CARRIED for tag in own.exif)):
        with suppress(KeyError, SyntaxError, ValueError, TypeError, struct.error):
            found[tag] = _clean([_decode_exif(tag, image.getexif()[tag])])
    return found


def _read_xmp(image: Image.Image) -> bytes:
    if image.format == "PNG" and "xmp" not in image.info:
        image.load()  # it may follow the pixels
    content = image.info.get("xmp") or b""
    with suppress(DDPError):  # photo managers cannot read a damaged packet either
        return Packet(content.strip(b"\0 \t\r\n")).content()
    return BLANK


def _open_metadata(raw: Path) -> Image.Image:
    """Most RAW files are TIFFs. In the others, EXIF and XMP are found by how they begin."""
    with suppress(UnidentifiedImageError, ValueError, Image.DecompressionBombError):
        return Image.open(raw, formats=("TIFF",))
    content = raw.read_bytes()
    image = Image.new("1", (1, 1))
    if exif := TIFF_START.search(content, 0, 4096):
        image.info["exif"] = (b"II*\0" if exif[0].startswith(b"II") else b"MM\0*") + content[exif.end() :]
    if xmp := XMP_PACKET.search(content):
        image.info["xmp"] = xmp[0]
    return image


@dataclass(frozen=True)
class Embedded:
    xmp: bytes = BLANK
    keywords: list[str] = field(default_factory=list)  # of IPTC and of Windows
    older: dict[Property, list[str]] = field(default_factory=dict)  # what IPTC or else EXIF has for a carried field

    @classmethod
    def of(cls, photo: Path) -> Self:
        with _open_metadata(photo) if is_raw(photo) else open_undecoded(photo) as image:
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

    def join(self, other: Self) -> Self:
        """With what it lacks of another file's, and with the keywords of both."""
        packet, theirs = Packet(self.xmp), Packet(other.xmp)
        for own in CARRIED:
            if not packet.has(own.place):
                packet.copy(theirs, own.place)
        for own_field in FIELDS:
            own_field.add(packet, own_field.tags(theirs))
        xmp = self.xmp if other.xmp == BLANK else packet.content()
        return type(self)(xmp, [*self.keywords, *other.keywords], other.older | self.older)

    def fill(self, packet: Packet) -> None:
        """Give a sidecar those fields of IPTC and EXIF that it lacks."""
        for place, texts in self.older.items():
            if not packet.has(place):
                packet.create(place, texts)
