"""Telling annotation files from the other files among photographs, by a glance at their content."""

import re
from pathlib import Path

from ddp.readers.walk import is_file

GLANCE = 2**16
# A class's number, then a box or a polygon.
YOLO_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0)?([ \t]+-?(\d+\.?\d*|\.\d+)(e-?\d+)?){4}", re.IGNORECASE)
XML_ROOT = re.compile(rb"<([A-Za-z_][\w:.-]*)")
LABEL_KEYS = re.compile(
    rb'"(annotations?|categories|category_id|shapes|labels?|regions|choices?|file_name|classes)"\s*:'
)
IMAGE_NAME = re.compile(rb"\.(jpe?g|png|webp|tiff?|bmp|heic)\b", re.IGNORECASE)
OWN_SUFFIXES = (".names", ".labels", ".tfrecord", ".pbtxt")


def glance(file: Path) -> bytes:
    """Its start and its end. Nothing, if it cannot be read."""
    if not is_file(file):
        return b""
    try:
        with file.open("rb") as content:
            start = content.read(GLANCE)
            content.seek(max(content.tell(), file.stat().st_size - GLANCE))
            return start + content.read(GLANCE)
    except OSError:
        return b""


def xml_root(file: Path) -> str | None:
    if file.suffix.lower() != ".xml":
        return None
    root = XML_ROOT.search(re.sub(rb"<!--.{0,2000}?-->", b"", glance(file)[:8192].replace(b"\0", b""), flags=re.DOTALL))
    return root[1].decode() if root else None


def holds_boxes(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and bool(YOLO_LINE.match(glance(file)[:400]))


def resembles_coco(file: Path) -> bool:
    content = glance(file) if file.suffix.lower() == ".json" else b""
    of_images = b'"images"' in content and (b'"file_name"' in content or b'"annotations"' in content)
    return of_images or (b'"image_id"' in content and b'"category_id"' in content)


def is_annotation(file: Path) -> bool:
    """A camera's XML, a cloud's JSON and a README are not."""
    suffix = file.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return bool(LABEL_KEYS.search(glance(file)))
    if suffix in (".csv", ".tsv") or file.name == "_annotations.txt":
        return bool(IMAGE_NAME.search(glance(file).replace(b"\0", b"")))
    return suffix in OWN_SUFFIXES or holds_boxes(file) or xml_root(file) in ("annotation", "annotations")
