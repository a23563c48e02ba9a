"""The places that stages must list, beside `data.path`, for DVC to notice a changed image or changed weights."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ddp.backbone.local import find_weights
from ddp.base.yaml_text import read_yaml
from ddp.readers.annotations import holds_boxes
from ddp.readers.named import is_named
from ddp.readers.walk import Walk, is_file, is_folder
from ddp.readers.yolo_settings import is_yaml

WATCHING = ("download", "backbone", "backbones")  # the stages that have further deps
OWN_DEPS = ("artifacts/plan/", "artifacts/dpc/plan/", "${data.path}")  # how the deps start that are always there


def absolute(path: Path) -> Path:
    """Links stay as they are."""
    return Path(os.path.abspath(path.expanduser()))  # noqa: PTH100


def portable(path: Path) -> str:
    """Relative inside the project, so that it holds in any clone. Absolute elsewhere, as DVC's queue needs."""
    path = absolute(path)
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else str(path)


def _place_of(image: Path, beside: Path) -> Path:
    """The top folder that holds the image, next to the annotation file. Never one that holds the project."""
    first, *deeper = image.relative_to(beside).parts if image.is_relative_to(beside) else [""]
    return next(
        place
        for place in (beside / first if deeper else image.parent, image.parent, image)
        if not Path.cwd().is_relative_to(place)
    )


def _linked_folders(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """DVC follows a link that it is given, and none inside a folder. A link back upwards holds nothing new."""
    above = (*above, folder.resolve())
    for parent, names, _ in os.walk(folder):
        for link in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if link.is_symlink() and not any(
                place.is_relative_to(link.resolve()) for place in (*above, link.parent.resolve())
            ):
                yield link
                yield from _linked_folders(link, above)


def _as_deps(places: Iterable[Path]) -> list[str]:
    return sorted(portable(place).replace("${", "\\${") for place in places)


def weights_places(*backbone_names: str) -> list[str]:
    return _as_deps({place for name in backbone_names for place in find_weights(name)})


def digest_stamps(places: Iterable[Path]) -> str:
    """Of the sizes and times of the files there, for places that DVC does not watch."""
    files = sorted({file for place in places for file in (Walk().files(place) if is_folder(place) else [place])})
    statuses = {str(file): file.stat() for file in files if is_file(file)}
    states = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses.items()]
    return hashlib.sha256(repr(states).encode()).hexdigest()


def further_places(data: Path, images: Iterable[Path]) -> list[str]:
    if is_named(data):
        return []
    data = absolute(data)
    if is_file(data) and is_yaml(data):  # YOLO's labels lie in files of their own
        images = [*images, *filter(holds_boxes, Walk().files(data.parent))]
    outside = [image for image in map(absolute, images) if not image.is_relative_to(data)]
    places = {_place_of(image, data.parent) for image in outside}
    places = {place for place in places if place.exists() and places.isdisjoint(place.parents)}
    links = {link for folder in (data, *places) for link in _linked_folders(folder)}
    return _as_deps(places | links)


def watched_places(pipeline: Path, stage: str = "download") -> list[str]:
    return [dep for dep in read_yaml(pipeline)["stages"][stage]["deps"] if not dep.startswith(OWN_DEPS)]


def users_places(pipeline: Path, data: str) -> list[str]:
    """Every dep that holds a user's data or weights."""
    stages = read_yaml(pipeline)["stages"]
    further = [place for stage in stages.keys() & WATCHING for place in watched_places(pipeline, stage)]
    return [*([] if is_named(Path(data)) else [data]), *sorted(further)]
