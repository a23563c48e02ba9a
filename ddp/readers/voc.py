"""PASCAL VOC's layout: one XML file an image, in a folder of their own or beside the images."""

import logging
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from xml.etree import ElementTree

from ddp.base.errors import DDPError, join_some
from ddp.base.files import read_text
from ddp.data.dataset import Dataset
from ddp.readers.annotations import read_xml_root
from ddp.readers.records import (
    UNSPLIT,
    Record,
    Splits,
    build_dataset,
    list_split_folders,
    name_splits,
    recognise_split,
    warn_of_left_out,
)
from ddp.readers.voc_lists import Lists, without_suffix
from ddp.readers.walk import Walk, find_child, find_images, is_image, list_entries, list_subfolders

log = logging.getLogger(__name__)

MAX_BYTES = 4 * 2**20
CLASSES = (  # noqa: SIM905
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
).split()


def find(path: Path) -> Splits:
    images = None if find_child(path, "labels") else find_child(path, "images")  # beside labels/, it is YOLO's
    for root in filter(None, (path, _find_year(path), images)):
        if folder := _open_folder(root):
            return folder.splits()
    places = list_split_folders(path) or list_split_folders(images or path)
    own = [(inner.name, folder) for inner in places if (folder := _open_folder(inner))]
    return {name: folder.whole for name, folder in name_splits(own, path).items()}


def _find_year(path: Path) -> Path:
    """In a VOCdevkit, or in the folder that holds one."""
    kit = find_child(find_child(path, "trainval") or path, "vocdevkit") or path
    years = [folder for folder in list_subfolders(kit) if re.fullmatch(r"VOC\d{4}", folder.name, re.IGNORECASE)]
    if len(years) < 2:
        return years[0] if years else kit
    names = join_some([year.name for year in years])
    if not (benchmark := find_child(kit, "voc2007")):
        raise DDPError(f"{kit} holds {names}. Name the folder of one year.")
    log.warning("%s holds %s. Reading VOC2007; for another year, name its folder.", kit, names)
    return benchmark


def _open_folder(root: Path) -> "Folder | None":
    """Other XML files, such as a camera's, make no VOC folder."""
    for folder in filter(None, (find_child(root, "annotations"), find_child(root, "labels"))):
        files = list(Walk().files(folder))
        of_yolo = sum(file.suffix == ".txt" for file in files) > sum(file.suffix.lower() == ".xml" for file in files)
        if not of_yolo and any(read_xml_root(file) == "annotation" for file in files):
            return Folder(root, folder, files)
    beside = list_entries(root)
    inner = list_entries(find_child(root, "jpegimages", "images") or root)
    stems = {path.stem for path in beside + inner if is_image(path)}
    if any(without_suffix(file.stem) in stems and read_xml_root(file) == "annotation" for file in beside):
        below = (file for file in Walk().files(root) if file.parent != root)
        if deeper := [file for file in below if read_xml_root(file) == "annotation"]:
            log.warning("%s: %d XML files in its subfolders are left out, such as %s.", root, len(deeper), deeper[0])
        return Folder(root, root, beside)
    only_tags = find_child(root, "labelmap.txt") and any(root.glob("ImageSets/Main/*_*.txt"))
    return Folder(root, root, []) if only_tags else None


def _identify(file: Path, folder: Path) -> str:
    return without_suffix(file.relative_to(folder).with_suffix("").as_posix())


class Folder:
    """An image's id is its path below the folder of images, without the suffix."""

    def __init__(self, root: Path, annotations: Path, files: list[Path]) -> None:
        self.root = root
        self.beside = annotations == root
        # A file that is too broken to tell is kept, so that reading it says so.
        files = [file for file in files if file.suffix.lower() == ".xml"]
        files = [file for file in files if read_xml_root(file) in ("annotation", None)]
        self.xml = {_identify(file, annotations): file for file in files}
        self.lists = Lists(root)
        self.tags = self.lists.tags()

    @cached_property
    def images(self) -> dict[str, list[Path]]:
        """Those of the first place that has any."""
        inner = [find_child(self.root, name) for name in ("jpegimages", "images", "data")]
        places = [(folder, find_images(folder)) for folder in inner if folder]
        beside = (self.root, iter(filter(is_image, list_entries(self.root))))
        for folder, files in [beside, *places] if self.beside else [*places, beside]:
            found = defaultdict(list)
            for image in files:
                found[_identify(image, folder)].append(image)
            if {key.rpartition("/")[2] for key in found} & {key.rpartition("/")[2] for key in (*self.xml, *self.tags)}:
                return dict(found)
        return {}

    @cached_property
    def namesakes(self) -> dict[str, list[Path]]:
        """The images without XML of their own id, for when only one of the two folders has subfolders."""
        found: dict[str, list[Path]] = defaultdict(list)
        for key, images in self.images.items():
            if key not in self.xml:
                found[key.rpartition("/")[2]] += images
        return dict(found)

    def splits(self) -> Splits:
        parts = name_splits(self.lists.ids({*self.xml, *self.tags}), self.root) or self._by_subfolder()
        listed = {key for ids in parts.values() for key in ids}
        warn_of_left_out(self.root, "XML files are in no list", [key for key in self.xml if key not in listed])
        self._warn_of_bare_images()
        return {name: partial(self.read, ids) for name, ids in parts.items()}

    def whole(self) -> Dataset:
        self._warn_of_bare_images()
        return self.read(list(self.xml))

    def _warn_of_bare_images(self) -> None:
        labelled = {*self.xml, *self.tags, *(key.rpartition("/")[2] for key in self.xml if key not in self.images)}
        bare = [key for key in self.images if not {key, key.rpartition("/")[2]} & labelled]
        warn_of_left_out(self.root, "images have no XML file", bare)

    def _by_subfolder(self) -> dict[str, list[str]]:
        """Such as Annotations/train/, or images/train/ beside XML files that lie together."""
        image_ids = {key.rpartition("/")[2]: key for key in self.images}
        groups = defaultdict(list)
        for key in self.xml:
            place = key if "/" in key else image_ids.get(key, key)
            groups[place.rpartition("/")[0].partition("/")[0]].append(key)
        are_splits = all(map(recognise_split, groups))
        return name_splits(groups.items(), self.root) if are_splits else {UNSPLIT: list(self.xml)}

    def read(self, ids: list[str]) -> Dataset:
        if repeated := [key for key, count in Counter(ids).items() if count > 1]:
            log.warning("%s: a list repeats %s. Each counts once.", self.root, join_some(repeated, most=5))
        if unknown := [key for key in ids if key not in self.xml and key not in self.images]:
            raise DDPError(
                f"{self.root}: a list names {join_some(unknown, most=5)}, with neither an image nor an XML file."
            )
        records = []
        declared: set[str] = set()
        for key in dict.fromkeys(key for key in ids if key in self.xml or key in self.tags):
            file_name, objects = _parse(self.xml[key]) if key in self.xml else ("", [])
            declared.update(name for name, _ in objects)
            present = [name for name, difficult in objects if not difficult]
            hard = [name for name, difficult in objects if difficult]
            records.append(Record(self._image(key, file_name), present + self.tags.get(key, []), hard))
        if twice := [str(path) for path, count in Counter(record.path for record in records).items() if count > 1]:
            raise DDPError(f"Several XML files could be those of {join_some(twice, most=5)}.")
        dataset = build_dataset(records, declared)
        if dataset.classes != CLASSES:
            return dataset
        # The benchmark's protocol takes a class that shows only as difficult objects for absent.
        return replace(dataset, labels=dataset.labels.clip(0), benchmark="voc")

    def _image(self, key: str, file_name: str) -> Path:
        """A missing one gets named with the other missing images."""
        missing = self.root / "JPEGImages" / f"{key}.jpg"
        found = self.images.get(key) or self.namesakes.get(key.rpartition("/")[2]) or [missing]
        named = [image for image in found if len(found) == 1 or image.name == file_name]
        if len(named) != 1:
            raise DDPError(f"{self.root}: the labels of {key} could be those of {found[0].name} or of {found[1].name}.")
        return named[0]


def _parse(file: Path) -> tuple[str, list[tuple[str, bool]]]:
    """The image's name, and each object's class and whether it is difficult."""
    text = read_text(file, MAX_BYTES).lstrip()
    if "<!ENTITY" in text:
        raise DDPError(f"{file} declares XML entities, which can grow without bound. Remove them.")
    try:
        annotation = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise DDPError(f"{file} is not valid XML: {error}.") from None
    objects = [
        (item.findtext("{*}name", ""), item.findtext("{*}difficult", "").strip().lower() in ("1", "true"))
        for item in annotation.findall("{*}object")
    ]
    if not all(name.strip() for name, _ in objects):
        raise DDPError(f"{file}: an <object> has no <name>.")
    return annotation.findtext("{*}filename", "").strip(), objects
