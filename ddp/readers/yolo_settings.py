"""What a YOLO folder says about itself: its class names and splits, in Ultralytics's YAML or in Darknet's files."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from ddp.base.errors import DDPError
from ddp.base.files import read_text
from ddp.base.yaml_text import read_yaml
from ddp.readers.records import recognise_split
from ddp.readers.walk import is_file, list_entries, list_subfolders

log = logging.getLogger(__name__)

MAX_BYTES = 2**20
USUAL_STEMS = ("data", "dataset")
NAME_FILES = ("classes.txt", "_darknet.labels")


class Declared(NamedTuple):
    file: Path
    names: dict[str, str]  # under each class's number
    splits: list[tuple[str, list[str]]]  # each split's folders of images, or files that list images
    base: str = ""  # the folder that those paths start from


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def _is_path_of_split(key: Any, value: Any) -> bool:
    """CVAT also writes subsets of any name, each with its list."""
    is_list = isinstance(value, str) and value.endswith(f"{key}.txt")
    return isinstance(key, str) and bool(recognise_split(key) or is_list)


def from_yaml(file: Path) -> Declared | None:
    """None for a YAML file of another kind."""
    content = read_yaml(file, as_text=True)
    if not isinstance(content, dict) or not isinstance(names := content.get("names"), dict | list):
        return None
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(isinstance(name, str) for _, name in pairs):
        raise DDPError(f"{file}: `names` should hold one name for each class.")
    splits = []
    for key, value in content.items():
        if _is_path_of_split(key, value):
            places = value if isinstance(value, list) else [value]
            paths = [place for place in places if isinstance(place, str) and place not in ("", "null", "~")]
            splits.append((key, paths))
    base = content["path"] if isinstance(content.get("path"), str) else ""
    return Declared(file, {str(index): name for index, name in pairs}, splits, base)


def _from_lines(file: Path) -> Declared:
    lines = [line.strip() for line in read_text(file, MAX_BYTES).splitlines() if line.strip()]
    return Declared(file, {str(index): name for index, name in enumerate(lines)}, [])


def _read_darknet(root: Path) -> dict[str, str]:
    """From a file such as obj.data, whose lines read `train = data/train.txt`."""
    files = [file for file in list_entries(root) if file.suffix == ".data" and is_file(file)]
    if len(files) > 1:
        raise DDPError(f"{root} holds {files[0].name} and {files[1].name}. Move one away.")
    lines = [line.partition("=") for file in files for line in read_text(file, MAX_BYTES).splitlines()]
    return {key.strip(): value.strip().replace("\\", "/") for key, _, value in lines if value.strip()}


def read_declared(root: Path) -> Declared | None:
    """data.yaml or dataset.yaml decides. Without one, all the files that name classes must agree."""
    yamls = list(filter(is_yaml, list_entries(root)))
    usual = [found for file in yamls if file.stem.lower() in USUAL_STEMS and (found := from_yaml(file))]
    others: list[Declared] = []
    refusals: list[DDPError] = []
    for file in yamls if not usual else ():
        try:
            others += filter(None, [from_yaml(file)])
        except DDPError as error:  # it may be a stray file, which matters only if no other names the classes
            refusals.append(error)
    folders = [root, *(inner for outer in list_subfolders(root) for inner in (outer, *list_subfolders(outer)))]
    lists = [file for file in list_entries(root) if file.suffix == ".names"]
    lists += [folder / name for folder in folders for name in NAME_FILES]
    darknet = _read_darknet(root)
    lists = [file for file in lists if file.name == darknet.get("names", "").rpartition("/")[2]] or lists
    sources = usual or others + [_from_lines(file) for file in lists if is_file(file)]
    if not sources and refusals:
        raise refusals[0]
    if not sources:
        return None
    first = sources[0]
    for other in sources[1:]:
        if other.names != first.names or (other.splits and other.splits != first.splits):
            raise DDPError(
                f"{first.file} and {other.file} give different classes or splits. Move one away, or name the YAML file."
            )
    splits = [(key, [value]) for key, value in darknet.items() if _is_path_of_split(key, value)]
    return first if first.splits else first._replace(splits=splits)
