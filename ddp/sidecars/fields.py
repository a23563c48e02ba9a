"""The three fields in which photo managers keep tags, and how each spells a tag with levels."""

import html
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from ddp.sidecars.packet import Packet, Property

Tag = tuple[str, ...]  # its levels, such as ("People", "Anna")

# No field can escape its separator, so within a name a character that looks alike takes its place.
LOOK_ALIKES = {"/": "∕", "|": "∣", ",": "‚"}
BETWEEN_LEVELS = "\t"  # in the name of one of ddp's own tags, since no class's name has it


def spell_tag(name: str) -> str:
    """For people, with bars between its levels."""
    return "|".join(split_levels(name))


def split_levels(name: str) -> Tag:
    return tuple(name.split(BETWEEN_LEVELS))


def identify(tag: Tag) -> Tag:
    """The same for every spelling of one tag."""
    plain = str.maketrans({alike: letter for letter, alike in LOOK_ALIKES.items()})
    return tuple(unicodedata.normalize("NFC", level).translate(plain).strip().casefold() for level in tag)


class Field(NamedTuple):
    place: Property
    separator: str = ""  # none where the field has no levels
    cut_at_commas: bool = False  # by darktable, which reads it

    @property
    def name(self) -> str:
        return self.place.name

    def parse(self, text: str) -> Tag:
        return tuple(text.split(self.separator)) if self.separator else (text,)

    def spell(self, tag: Tag) -> str:
        if not self.separator:
            return tag[-1]
        return self.separator.join(level.replace(self.separator, LOOK_ALIKES[self.separator]) for level in tag)

    def key(self, tag: Tag) -> Tag:
        """The same for the tags that this field cannot tell apart."""
        return identify(self.parse(self.spell(tag)))

    def tags(self, packet: Packet) -> list[Tag]:
        return [self.parse(text) for text in packet.texts(self.place)]

    def find_lacking(self, packet: Packet, tags: Iterable[Tag]) -> list[Tag]:
        present = {identify(tag) for tag in self.tags(packet)}
        wanted = {self.key(tag): tag for tag in tags}
        return [tag for key, tag in wanted.items() if key not in present]

    def add(self, packet: Packet, tags: Iterable[Tag]) -> None:
        for tag in self.find_lacking(packet, tags):
            packet.add(self.place, self.spell(tag))

    def holds(self, packet: Packet, name: str) -> bool:
        return not self.find_lacking(packet, [split_levels(name)])

    def add_own(self, packet: Packet, name: str) -> None:
        """One of ddp's tags, spelled so that it stays one tag in every program."""
        if self.cut_at_commas and "," in name:
            packet.discard(self.place, lambda text: text == self.spell(split_levels(name)))
            self.add(packet, [split_levels(name.replace(",", LOOK_ALIKES[","]))])
        else:
            self.add(packet, [split_levels(name)])

    def remove(self, packet: Packet, tag: Tag) -> None:
        packet.discard(self.place, lambda text: identify(self.parse(text)) == identify(tag))


TAGS_LIST = Field(Property("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "Seq"), "/")
HIERARCHY = Field(Property("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject"), "|", True)
SUBJECT = Field(Property("dc", "http://purl.org/dc/elements/1.1/", "subject"), "", True)
WITH_LEVELS = (TAGS_LIST, HIERARCHY)
FIELDS = (*WITH_LEVELS, SUBJECT)
# digiKam repeats every tag in three more fields, and reads them where the first three have none.
ECHOES = (
    Field(Property("MicrosoftPhoto", "http://ns.microsoft.com/photo/1.0/", "LastKeywordXMP"), "/"),
    Field(Property("MicrosoftPhoto", "http://ns.microsoft.com/photo/1.0", "LastKeywordXMP"), "/"),  # as ExifTool has it
    Field(Property("mediapro", "http://ns.iview-multimedia.com/mediapro/1.0/", "CatalogSets"), "|"),
)
CATEGORIES = Property("acdsee", "http://ns.acdsee.com/iptc/1.0/", "categories", "")
EMPTY_CATEGORY = re.compile(r'<Category Assigned="0">[^<]*</Category>')


def list_fields(name: str) -> tuple[Field, ...]:
    """Those that can hold this tag of ddp's whole."""
    return WITH_LEVELS if BETWEEN_LEVELS in name else FIELDS


def remove_echoes(packet: Packet, name: str) -> None:
    for field in ECHOES:
        if field.holds(packet, name):
            field.remove(packet, split_levels(name))
            if not field.tags(packet):
                packet.drop(field.place)
    for text in packet.texts(CATEGORIES):
        if (rest := _without_category(text, name)) != text:
            packet.drop(CATEGORIES)
            if "<Category" in rest:
                packet.create(CATEGORIES, [rest])


def _without_category(text: str, name: str) -> str:
    """ACDSee's tags are nested elements within one text, which digiKam does not escape."""
    levels: list[str] = []
    for match in re.finditer(r"<Category [^>]*>([^<]*)|</Category>", text):
        levels = levels[:-1] if match[1] is None else [*levels, html.unescape(match[1])]
        if identify(tuple(levels)) == identify(split_levels(name)):
            text = text[: match.start()] + match[0].replace('Assigned="1"', 'Assigned="0"') + text[match.end() :]
            for _ in levels:  # it stays, and so do its parents, only where they hold tags of the user's
                text = EMPTY_CATEGORY.sub("", text)
            break
    return text


def merge_tags(with_levels: Iterable[Tag], flat: Iterable[Tag]) -> dict[Tag, Tag]:
    """By identity. A flat keyword that repeats a level of another tag is no tag of its own."""
    tags = {identify(tag): tag for tag in with_levels}
    levels = {(level,) for key in tags for level in key}
    return tags | {identify(tag): tag for tag in flat if identify(tag) not in levels}
