"""The fields that a new sidecar repeats, since photo managers stop reading them in the photograph once it has one.

No others are repeated. A date or an orientation in a sidecar would overrule the photograph's own, and a position or a
serial number would be left behind when the photograph is cleaned of it.
"""

from typing import NamedTuple

from ddp.sidecars.fields import FIELDS
from ddp.sidecars.packet import Property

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


class Carried(NamedTuple):
    """A field of XMP, and where the older standards keep the same."""

    place: Property
    iptc: int | None = None  # its number in IPTC's record 2
    exif: tuple[int, ...] = ()  # EXIF's own tag, and then that of Windows


def _field(name: str, container: str = "", iptc: int | None = None, exif: tuple[int, ...] = ()) -> Carried:
    prefix, _, own = name.partition(":")
    return Carried(Property(prefix, NAMESPACES[prefix], own, container), iptc, exif)


CARRIED = (
    _field("dc:creator", "Seq", iptc=80, exif=(0x013B, 0x9C9D)),
    _field("dc:rights", "Alt", iptc=116, exif=(0x8298,)),
    _field("dc:description", "Alt", iptc=120, exif=(0x010E, 0x9C9C)),
    _field("dc:title", "Alt", iptc=5, exif=(0x9C9B,)),
    _field("dc:publisher", "Bag"),
    _field("xmp:Rating", exif=(0x4746,)),
    _field("xmp:Label"),
    _field("digiKam:ColorLabel"),
    _field("digiKam:PickLabel"),
    _field("xmpRights:Marked"),
    _field("xmpRights:UsageTerms", "Alt"),
    _field("xmpRights:WebStatement"),
    _field("photoshop:Headline", iptc=105),
    _field("photoshop:Credit", iptc=110),
    _field("photoshop:Source", iptc=115),
    _field("photoshop:Instructions", iptc=40),
    _field("photoshop:AuthorsPosition", iptc=85),
    _field("photoshop:CaptionWriter", iptc=122),
    _field("Iptc4xmpCore:CreatorContactInfo"),
    _field("Iptc4xmpCore:Location", iptc=92),
    _field("photoshop:City", iptc=90),
    _field("photoshop:State", iptc=95),
    _field("photoshop:Country", iptc=101),
    _field("Iptc4xmpCore:CountryCode", iptc=100),
    _field("Iptc4xmpExt:PersonInImage", "Bag"),
    _field("mwg-rs:Regions"),  # named faces
    _field("MP:RegionInfo"),
    *(Carried(field.place) for field in FIELDS),
)
