"""An XMP document whose lists of text can be read and changed, while all else in it stays as it is."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lxml import etree

from ddp.base.errors import DDPError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DESCRIPTION = f"{{{RDF}}}Description"
ITEM = f"{{{RDF}}}li"
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
BLANK = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
""".encode()


class Property(NamedTuple):
    prefix: str
    namespace: str
    name: str
    container: str = "Bag"  # Bag, Seq or Alt; empty for a single text

    @property
    def tag(self) -> str:
        return f"{{{self.namespace}}}{self.name}"


def _read_text(element: etree._Element) -> str:
    """An item with qualifiers holds its text one level down."""
    value = element.find(f".//{{{RDF}}}value")
    return "".join((element if value is None else value).itertext()).strip()


def _append(parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None) -> etree._Element:
    """On a line of its own."""
    indent = "\n" + " " * sum(1 for _ in parent.iterancestors())
    closing = parent[-1].tail if len(parent) else parent.text
    if len(parent):
        parent[-1].tail = indent + " "
    else:
        parent.text = indent + " "
    child = etree.SubElement(parent, tag, nsmap=namespaces)
    child.tail = closing or indent
    return child


def _remove(element: etree._Element) -> None:
    parent = element.getparent()
    if (before := element.getprevious()) is None:
        parent.text = element.tail if len(parent) > 1 else None  # ExifTool takes an empty list's indent for an item
    else:
        before.tail = element.tail
    parent.remove(element)


class Packet:
    def __init__(self, content: bytes = BLANK) -> None:
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        try:
            self._tree = etree.fromstring(content, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise DDPError(f"it is not well-formed XML ({error.msg})") from None
        roots = list(self._tree.iter(f"{{{RDF}}}RDF"))
        if not roots or self._tree.docinfo.doctype:
            raise DDPError("it is XML, but not XMP")
        self._rdf = roots[0]
        self._declared = self._tree.docinfo.standalone is not None

    def content(self) -> bytes:
        return etree.tostring(self._tree, encoding="UTF-8", xml_declaration=self._declared) + b"\n"

    def digest(self) -> str:
        """Of what it says, however that is laid out."""
        return hashlib.sha256(etree.canonicalize(self._tree, strip_text=True).encode()).hexdigest()[:16]

    def _values(self) -> dict[str, str]:
        """The text of each property, whether it is written as an attribute or as an element."""
        values: dict[str, str] = {}
        for description in self._rdf.findall("*"):
            values |= {name: text for name, text in description.attrib.items() if not name.startswith(f"{{{RDF}}}")}
            for element in description.findall("*"):
                parts = [
                    text
                    for node in element.iter("*")
                    for name, text in [*node.attrib.items(), ("", node.text or "")]
                    if not name.startswith(f"{{{RDF}}}")
                ]
                values[element.tag] = " ".join(sorted(filter(None, map(str.strip, parts))))
        return values

    def drop_repeats(self, source: "Packet", kept: Iterable[Property]) -> None:
        """Drop each property that has the same value in `source`, unless it is among `kept`."""
        repeats = {name for name, _ in self._values().items() & source._values().items()}
        for name in repeats - {property.tag for property in kept}:
            qualified = etree.QName(name)
            self.drop(Property("", qualified.namespace or "", qualified.localname))
        etree.cleanup_namespaces(self._tree)

    def copy(self, source: "Packet", property: Property) -> None:
        """With all its languages and parts, if `source` has it."""
        if elements := source._elements(property):
            placeholder = _append(self._description(), property.tag)
            element = copy.deepcopy(elements[0])
            element.tail = placeholder.tail
            self._description().replace(placeholder, element)
            etree.cleanup_namespaces(element)
        elif texts := source.texts(property):
            self.create(property, texts)

    def create(self, property: Property, texts: list[str]) -> None:
        """A property that is absent so far."""
        if not property.container:
            _append(self._description(), property.tag, {property.prefix: property.namespace}).text = texts[0]
        elif property.container == "Alt":
            item = _append(self._container(property), ITEM)
            item.set(LANGUAGE, "x-default")
            item.text = texts[0]
        else:
            for text in texts:
                self.add(property, text)

    def _description(self) -> etree._Element:
        description = self._rdf.find(DESCRIPTION)
        if description is None:
            description = _append(self._rdf, DESCRIPTION)
            description.set(f"{{{RDF}}}about", "")
        return description

    def _elements(self, property: Property) -> list[etree._Element]:
        return self._rdf.findall(f"*/{property.tag}")

    def _simple(self, property: Property) -> Iterator[str]:
        """A list of one may be written as an attribute, or as plain text."""
        yield from (description.get(property.tag, "").strip() for description in self._rdf.findall("*"))
        yield from (_read_text(element) for element in self._elements(property) if element.find(f".//{ITEM}") is None)

    def _items(self, property: Property) -> list[etree._Element]:
        return self._rdf.findall(f"*/{property.tag}/*/{ITEM}")

    def texts(self, property: Property) -> list[str]:
        return [text for text in [*self._simple(property), *map(_read_text, self._items(property))] if text]

    def has(self, property: Property) -> bool:
        return bool(self._elements(property) or self.texts(property))

    def drop(self, property: Property) -> None:
        for description in self._rdf.findall("*"):
            description.attrib.pop(property.tag, None)
        for element in self._elements(property):
            _remove(element)

    def _container(self, property: Property) -> etree._Element:
        """Made where there is none, with the text that the property had."""
        paths = [f"*/{property.tag}/{{{RDF}}}{kind}" for kind in ("Bag", "Seq", "Alt")]
        lists = [found for path in paths for found in self._rdf.findall(path)]
        if lists:
            return lists[0]
        texts = self.texts(property)
        self.drop(property)
        element = _append(self._description(), property.tag, {property.prefix: property.namespace})
        container = _append(element, f"{{{RDF}}}{property.container}")
        for text in texts:
            _append(container, ITEM).text = text
        return container

    def add(self, property: Property, text: str) -> None:
        _append(self._container(property), ITEM).text = text

    def discard(self, property: Property, unwanted: Callable[[str], bool]) -> None:
        if not any(map(unwanted, self.texts(property))):
            return
        self._container(property)
        for item in self._items(property):
            if unwanted(_read_text(item)):
                _remove(item)

    def replace(self, property: Property, texts: set[str]) -> None:
        self.discard(property, lambda text: text not in texts)
        for text in sorted(texts.difference(self.texts(property))):
            self.add(property, text)
        if not texts:
            self.drop(property)
