"""The places that the `download` stage must list, beside `data.path`, for DVC to notice a changed image."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ddp.base.yaml_text import read_yaml
from ddp.readers.annotations import holds_boxes
from ddp.readers.named import is_named
from ddp.readers.walk import Walk, is_file
from ddp.readers.yolo_settings import is_yaml

OWN_DEPS = ("artifacts/plan/download.json", "${data.path}")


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
    return sorted(portable(place).replace("${", "\\${") for place in places | links)


def watched_places(pipeline: Path) -> list[str]:
    deps = read_yaml(pipeline)["stages"]["download"]["deps"]
    return [dep for dep in deps if dep not in OWN_DEPS]
