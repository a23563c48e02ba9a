"""PASCAL VOC's layout: one XML file an image, in Annotations/ or beside the images."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from ddp.base.errors import DDPError
from ddp.base.files import read_text
from ddp.data.dataset import UNSPLIT, Dataset, Record, Splits, split_name
from ddp.readers.walk import entries, is_image

log = logging.getLogger(__name__)

CLASSES = (  # noqa: SIM905
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
).split()


def find(path: Path) -> Splits:
    for root in (path, path / "VOC2007", path / "VOCdevkit" / "VOC2007"):
        for folder in (root / "Annotations", root / "annotations", root):
            if stems := [file.stem for file in entries(folder) if file.suffix == ".xml"]:
                lists = [root / "ImageSets" / "Main" / f"{name}.txt" for name in ("train", "val", "trainval", "test")]
                splits = {file.stem: read_text(file).splitlines() for file in lists if file.is_file()}
                return {name: partial(_read, root, folder, ids) for name, ids in (splits or {UNSPLIT: stems}).items()}
    own = {name: find(folder) for folder in entries(path) if (name := split_name(folder.name))}  # train/ and so on
    return {name: found[UNSPLIT] for name, found in own.items() if UNSPLIT in found}


def _read(root: Path, annotations: Path, ids: list[str]) -> Dataset:
    folders = (root, root / "images", root / "JPEGImages")
    images = {file.stem: file for folder in folders for file in entries(folder) if is_image(file)}
    if unannotated := len(images.keys() - {file.stem for file in entries(annotations) if file.suffix == ".xml"}):
        log.warning("%s: %d images have no XML file and are left out.", root, unannotated)
    records, declared = [], set()
    for stem in filter(None, map(str.strip, ids)):
        file = annotations / f"{stem}.xml"
        try:
            objects = ElementTree.fromstring(read_text(file).lstrip()).findall("object")
        except ElementTree.ParseError as error:
            raise DDPError(f"{file} is not valid XML: {error}.") from None
        names = [item.findtext("name", "") for item in objects]
        if not all(map(str.strip, names)):
            raise DDPError(f"{file}: an <object> has no <name>.")
        difficult = [item.findtext("difficult", "").strip().lower() in ("1", "true") for item in objects]
        declared.update(names)
        present = [name for name, hard in zip(names, difficult, strict=True) if not hard]
        records.append(Record(images.get(stem, root / "JPEGImages" / f"{stem}.jpg"), present))
    dataset = Dataset.of(records, declared)
    return replace(dataset, benchmark="voc") if dataset.classes == CLASSES else dataset
