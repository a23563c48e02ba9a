"""Telling annotation files from the other files among photographs, by a glance at their content."""

import re
from pathlib import Path

from ddp.readers.walk import SUFFIXES, is_file

GLANCE = 2**16
# A class's number, then a box or a polygon.
YOLO_LINE = re.compile(rb"\W*\d+(\.0+)?([ \t]+-?(\d+[.,]?\d*|\.\d+)(e-?\d+)?){4}", re.IGNORECASE)
XML_ROOT = re.compile(rb"<([A-Za-z_][\w:.-]*)")
LABEL_KEYS = re.compile(
    rb'"(annotations?|categories|category_id|shapes|labels?|regions|choices?|file_name|classes)"\s*:'
)
IMAGE_NAME = re.compile(rb"\.(jpe?g|png|webp|tiff?|bmp|heic)\b", re.IGNORECASE)
OWN_SUFFIXES = (".names", ".labels", ".tfrecord", ".pbtxt")
OWN_NAMES = ("_annotations.txt", "_classes.csv", "labelmap.txt")
# Where exports keep their images. Beside any file of data, such a folder is no class.
IMAGE_FOLDERS = ("images", "jpegimages", "data", "image_2", "masks")
DATA_SUFFIXES = (".json", ".txt", ".xml", ".yaml", ".yml", ".xlsx", ".xls", ".ods", ".mat", ".parquet")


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


def read_xml_root(file: Path) -> str | None:
    if file.suffix.lower() != ".xml":
        return None
    root = XML_ROOT.search(re.sub(rb"<!--.{0,2000}?-->", b"", glance(file)[:8192].replace(b"\0", b""), flags=re.DOTALL))
    return root[1].decode() if root else None


def holds_boxes(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and bool(YOLO_LINE.match(glance(file)[:400].replace(b"\0", b"")))


def resembles_coco(file: Path) -> bool:
    content = glance(file) if file.suffix.lower() == ".json" else b""
    of_images = b'"images"' in content and (b'"file_name"' in content or b'"annotations"' in content)
    is_object = content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")  # a detector's results are a list
    return is_object and (of_images or (b'"image_id"' in content and b'"category_id"' in content))


def is_annotation(file: Path) -> bool:
    """A camera's XML, a cloud's JSON and a README are not."""
    suffix = file.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return bool(LABEL_KEYS.search(glance(file)))
    if file.name in OWN_NAMES:
        return True
    if suffix in (".csv", ".tsv"):
        return bool(IMAGE_NAME.search(glance(file).replace(b"\0", b"")))
    return suffix in OWN_SUFFIXES or read_xml_root(file) in ("annotation", "annotations")


def find_annotation(files: list[Path], root: Path) -> Path | None:
    """One that shows that the folders of `root` are not classes."""
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    stems = {image.stem for image in images}
    folders = {name.lower() for image in images for name in image.relative_to(root).parts[:-1][-1:]}
    folders |= {name.lower() for image in images for name in image.relative_to(root).parts[:-1][:1]}
    of_export = not folders.isdisjoint(IMAGE_FOLDERS)
    lists_classes = any(file.name == "classes.txt" for file in files)

    def labels_an_image(file: Path) -> bool:
        return file.suffix.lower() == ".txt" and file.stem in stems and (lists_classes or holds_boxes(file))

    def holds_data(file: Path) -> bool:
        return file.suffix.lower() in DATA_SUFFIXES and not file.name.lower().startswith(("readme", "license"))

    sure = (file for file in files if is_annotation(file) or labels_an_image(file))
    return next(sure, None) or next((file for file in files if of_export and holds_data(file)), None)
