"""The text files of a VOC folder: a list of ids for each split, and perhaps one for each class and split."""

import re
from collections import defaultdict
from collections.abc import Container
from pathlib import Path

from ddp.base.files import read_text
from ddp.readers.records import recognise_split
from ddp.readers.walk import SUFFIXES, find_child, list_entries


def without_suffix(name: str) -> str:
    """Some tools write a.jpg.xml, or a.jpg in a list."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in SUFFIXES else name


def _read_lines(file: Path) -> list[str]:
    return [line.strip().replace("\\", "/") for line in read_text(file).splitlines() if line.strip()]


def _list_files(root: Path) -> list[Path]:
    """In ImageSets/Main/ they may have any name. Elsewhere only that of a split counts."""
    sets = find_child(root, "imagesets") or root
    if main := find_child(sets, "main"):
        return list_entries(main)
    return [file for file in list_entries(sets) if recognise_split(file.stem) or file.stem == "trainval"]


class Lists:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.lines = {file.stem: _read_lines(file) for file in _list_files(root) if file.suffix.lower() == ".txt"}
        # `cat_train` says, for each image of `train`, whether it shows a cat.
        self.class_of: dict[str, str] = {}
        for name, lines in self.lines.items():
            if "_" in name and all(re.search(r"\s(1|0|-1)$", line) for line in lines):
                cuts = [at for at, letter in enumerate(name) if letter == "_"]
                self.class_of[name] = name[: next((at for at in cuts if name[at + 1 :] in self.lines), cuts[-1])]

    def _answers(self, name: str) -> dict[str, bool]:
        pairs = (line.rsplit(None, 1) for line in self.lines[name])
        return {image.strip('"'): value == "1" for image, value in pairs}

    def tags(self) -> dict[str, list[str]]:
        """CVAT, whose exports have a labelmap.txt, keeps the labels of whole images in the lists of each class."""
        tags: dict[str, list[str]] = defaultdict(list)
        for name, owner in self.class_of.items() if find_child(self.root, "labelmap.txt") else ():
            for image, present in self._answers(name).items():
                tags[image] += [owner] if present and owner != "background" else []
        return dict(tags)

    def ids(self, labelled: Container[str]) -> list[tuple[str, list[str]]]:
        """Each split's. A file that names none of the `labelled` images, such as a README, is no list."""
        splits = []
        for name, lines in self.lines.items():
            ids = [without_suffix(line.strip('"')) for line in lines]
            if ids and name not in self.class_of and (recognise_split(name) or any(key in labelled for key in ids)):
                splits.append((name, ids))
        one_for_each = {name[len(owner) + 1 :]: name for name, owner in self.class_of.items()}
        return splits or [(split, list(self._answers(name))) for split, name in one_for_each.items()]
