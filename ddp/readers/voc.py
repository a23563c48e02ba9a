"""PASCAL VOC's layout: one XML file an image, in a folder of their own or beside the images."""

import logging
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from xml.etree import ElementTree

from ddp.base.errors import DDPError, listing
from ddp.base.files import read_text
from ddp.data.dataset import Dataset
from ddp.readers.annotations import xml_root
from ddp.readers.records import Record, dataset_of
from ddp.readers.splits import UNSPLIT, Splits, by_split, split_folders, split_name
from ddp.readers.walk import Walk, child, entries, find_images, is_image, subfolders

log = logging.getLogger(__name__)

MAX_BYTES = 4 * 2**20
CLASSES = (  # noqa: SIM905
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
).split()


def find(path: Path) -> Splits:
    if folder := _annotated(path) or _annotated(_year_in(path)):
        return folder.splits()
    own = [(inner.name, folder) for inner in split_folders(path) if (folder := _annotated(inner))]
    return {name: folder.whole for name, folder in by_split(own, path).items()}


def _year_in(path: Path) -> Path:
    """In a VOCdevkit, or in the folder that holds one."""
    kit = child(path, "vocdevkit") or path
    years = [folder for folder in subfolders(kit) if re.fullmatch(r"VOC\d{4}", folder.name, re.IGNORECASE)]
    if len(years) < 2:
        return years[0] if years else kit
    names = listing([year.name for year in years])
    if not (benchmark := child(kit, "voc2007")):
        raise DDPError(f"{kit} holds {names}. Name the folder of one year.")
    log.warning("%s holds %s. Reading VOC2007; for another year, name its folder.", kit, names)
    return benchmark


def _annotated(root: Path) -> "Folder | None":
    """Other XML files, such as a camera's, make no VOC folder."""
    for name in ("annotations", "labels"):
        if (folder := child(root, name)) and any(xml_root(file) == "annotation" for file in Walk().files(folder)):
            return Folder(root, folder)
    stems = {path.stem for path in entries(root) if is_image(path)}
    stems |= {path.stem for path in entries(child(root, "jpegimages", "images") or root) if is_image(path)}
    beside = any(file.stem in stems and xml_root(file) == "annotation" for file in entries(root))
    return Folder(root, root) if beside else None


def _id_of(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix()


def _lines(file: Path) -> list[str]:
    return [line.strip().replace("\\", "/") for line in read_text(file).splitlines() if line.strip()]


class Folder:
    """An image's id is its path below the folder of images, without the suffix."""

    def __init__(self, root: Path, annotations: Path) -> None:
        self.root = root
        files = [file for file in Walk().files(annotations) if file.suffix.lower() == ".xml"]
        # A file that is too broken to tell is kept, so that reading it says so.
        files = [file for file in files if xml_root(file) in ("annotation", None)]
        self.xml = {_id_of(file, annotations): file for file in files}
        main = child(child(root, "imagesets") or root / "ImageSets", "main")
        self.lists = {file.stem: file for file in (entries(main) if main else []) if file.suffix.lower() == ".txt"}

    @cached_property
    def images(self) -> dict[str, list[Path]]:
        folder = child(self.root, "jpegimages", "images", "data") or self.root
        found = defaultdict(list)
        for image in find_images(folder):
            found[_id_of(image, folder)].append(image)
        beside = {image.stem: [image] for image in entries(self.root) if is_image(image)}
        return beside | found

    def _class_of(self, list_name: str) -> str | None:
        """`cat_train` lists, for each image of `train`, whether it shows a cat."""
        ends = [f"_{other}" for other in self.lists if list_name.endswith(f"_{other}")]
        return list_name.removesuffix(max(ends, key=len)) if ends else None

    @cached_property
    def tags(self) -> dict[str, list[str]]:
        """CVAT, whose exports have a labelmap.txt, keeps the labels of whole images in the lists of each class."""
        tags: dict[str, list[str]] = defaultdict(list)
        for list_name, file in self.lists.items() if child(self.root, "labelmap.txt") else ():
            if (name := self._class_of(list_name)) not in (None, "background"):
                for image, _, value in (line.rpartition(" ") for line in _lines(file)):
                    tags[image.strip()] += [str(name)] * (value == "1")
        return dict(tags)

    def splits(self) -> Splits:
        lists = [(name, _lines(file)) for name, file in self.lists.items() if self._class_of(name) is None]
        parts = by_split([(name, ids) for name, ids in lists if ids], self.root) or self._by_subfolder()
        listed = {key for ids in parts.values() for key in ids}
        if unlisted := [key for key in self.xml if key not in listed]:
            log.warning(
                "%s: %d XML files are in no list and are left out: %s.",
                self.root,
                len(unlisted),
                listing(unlisted, most=3),
            )
        self._warn_of_bare_images()
        return {name: partial(self.read, ids) for name, ids in parts.items()}

    def whole(self) -> Dataset:
        self._warn_of_bare_images()
        return self.read(list(self.xml))

    def _warn_of_bare_images(self) -> None:
        if bare := [key for key in self.images if key not in self.xml and key not in self.tags]:
            log.warning(
                "%s: %d images have no XML file and are left out: %s.", self.root, len(bare), listing(bare, most=3)
            )

    def _by_subfolder(self) -> dict[str, list[str]]:
        """Such as Annotations/train/ and Annotations/test/."""
        groups = defaultdict(list)
        for key in self.xml:
            groups[key.rpartition("/")[0].partition("/")[0]].append(key)
        return by_split(groups.items(), self.root) if all(map(split_name, groups)) else {UNSPLIT: list(self.xml)}

    def read(self, ids: list[str]) -> Dataset:
        if repeated := [key for key, count in Counter(ids).items() if count > 1]:
            log.warning("%s: a list repeats %s. Each counts once.", self.root, listing(repeated, most=5))
        if unknown := [key for key in ids if key not in self.xml and key not in self.images]:
            raise DDPError(
                f"{self.root}: a list names {listing(unknown, most=5)}, with neither an image nor an XML file."
            )
        records = []
        declared: set[str] = set()
        for key in dict.fromkeys(key for key in ids if key in self.xml or key in self.tags):
            file_name, objects = _parse(self.xml[key]) if key in self.xml else ("", [])
            declared.update(name for name, _ in objects)
            present = [name for name, difficult in objects if not difficult]
            records.append(Record(self._image(key, file_name), present + self.tags.get(key, [])))
        dataset = dataset_of(records, declared)
        return replace(dataset, benchmark="voc") if dataset.classes == CLASSES else dataset

    def _image(self, key: str, file_name: str) -> Path:
        """A missing one gets named with the other missing images."""
        found = self.images.get(key, [self.root / "JPEGImages" / f"{key}.jpg"])
        named = [image for image in found if len(found) == 1 or image.name == file_name]
        if not named:
            raise DDPError(f"{self.root}: the labels of {key} could be those of {found[0].name} or of {found[1].name}.")
        return named[0]


def _parse(file: Path) -> tuple[str, list[tuple[str, bool]]]:
    """The image's name, and each object's class and whether it is difficult."""
    try:
        annotation = ElementTree.fromstring(read_text(file, MAX_BYTES).lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise DDPError(f"{file} is not valid XML: {error}.") from None
    objects = [
        (item.findtext("name", ""), item.findtext("difficult", "").strip().lower() in ("1", "true"))
        for item in annotation.findall("object")
    ]
    if not all(name.strip() for name, _ in objects):
        raise DDPError(f"{file}: an <object> has no <name>.")
    return annotation.findtext("filename", "").strip(), objects
