"""The places that stages must list, beside `data.path`, for DVC to notice a changed image or changed weights."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ddp.backbone.local import find_weights
from ddp.base.files import read_text, write_bytes
from ddp.base.yaml_text import edit_yaml, read_yaml
from ddp.readers.annotations import holds_boxes
from ddp.readers.named import is_named
from ddp.readers.walk import Walk, is_file, is_folder
from ddp.readers.yolo_settings import is_yaml

WATCHING = ("download", "backbone", "backbones")  # the stages that have further deps
OWN_DEPS = ("artifacts/plan/", "artifacts/dpc/plan/", "${data.path}")  # how the deps start that are always there


def make_absolute(path: Path) -> Path:
    """Links stay as they are."""
    return Path(os.path.abspath(path.expanduser()))  # noqa: PTH100


def make_portable(path: Path) -> str:
    """Relative inside the project, so that it holds in any clone. Absolute elsewhere, as DVC's queue needs."""
    path = make_absolute(path)
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else str(path)


def _find_place(image: Path, beside: Path) -> Path:
    """The top folder that holds the image, next to the annotation file. Never one that holds the project."""
    first, *deeper = image.relative_to(beside).parts if image.is_relative_to(beside) else [""]
    return next(
        place
        for place in (beside / first if deeper else image.parent, image.parent, image)
        if not Path.cwd().is_relative_to(place)
    )


def _find_links(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """DVC follows a link that it is given, and none inside a folder. A link back upwards holds nothing new."""
    above = (*above, folder.resolve())
    for parent, names, _ in os.walk(folder):
        for link in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            enclosing = (*above, link.parent.resolve())
            if link.is_symlink() and not any(place.is_relative_to(link.resolve()) for place in enclosing):
                yield link
                yield from _find_links(link, above)


def _as_deps(places: Iterable[Path]) -> list[str]:
    return sorted(make_portable(place).replace("${", "\\${") for place in places)


def list_weights(*backbone_names: str) -> list[str]:
    return _as_deps({place for name in backbone_names for place in find_weights(name)})


def digest_stamps(places: Iterable[Path]) -> str:
    """Of the sizes and times of the files there, for places that DVC does not watch."""
    files = sorted({file for place in places for file in (Walk().files(place) if is_folder(place) else [place])})
    statuses = {str(file): file.stat() for file in files if is_file(file)}
    states = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses.items()]
    return hashlib.sha256(repr(states).encode()).hexdigest()


def list_further_places(data: Path, images: Iterable[Path]) -> list[str]:
    if is_named(data):
        return []
    data = make_absolute(data)
    if is_file(data) and is_yaml(data):  # YOLO's labels lie in files of their own
        images = [*images, *filter(holds_boxes, Walk().files(data.parent))]
    outside = [image for image in map(make_absolute, images) if not image.is_relative_to(data)]
    places = {_find_place(image, data.parent) for image in outside}
    places = {place for place in places if place.exists() and places.isdisjoint(place.parents)}
    links = {link for folder in (data, *places) for link in _find_links(folder)}
    return _as_deps(places | links)


def list_watched(pipeline: Path, stage: str = "download") -> list[str]:
    return [dep for dep in read_yaml(pipeline)["stages"][stage]["deps"] if not dep.startswith(OWN_DEPS)]


def watch(pipeline: Path, stage: str, places: list[str]) -> None:
    """Make them the stage's further deps."""
    if places != list_watched(pipeline, stage):
        with edit_yaml(pipeline) as document:
            deps = document["stages"][stage]["deps"]
            deps[:] = [*(dep for dep in deps if dep.startswith(OWN_DEPS)), *places]


def keep_out_of_git(pipeline: Path, data: str) -> None:
    """DVC commits every dep of an experiment that lies in the project, unless Git ignores it."""
    stages = read_yaml(pipeline)["stages"]
    places = [] if is_named(Path(data)) else [data]
    places += sorted(place for stage in stages.keys() & WATCHING for place in list_watched(pipeline, stage))
    file = Path(".gitignore")
    text = read_text(file) if file.exists() else ""
    paths = [Path(make_portable(Path(place.replace("\\${", "${")))) for place in places]
    inside = [path.as_posix() for path in paths if path.parts and not path.is_absolute()]
    lines = ["/" + re.sub(r"([\\*?\[]| $)", r"\\\1", path) for path in dict.fromkeys(inside)]
    if missing := [line for line in lines if line not in text.splitlines()]:
        write_bytes(file, "\n".join([*text.splitlines(), *missing, ""]).encode())


def guard_places(pipeline: Path, data: str, stage: str, *backbone_names: str) -> str | None:
    """For settings that did not come through `ddp configure`: keep the user's files out of Git, and watch weights.

    DVC sees a new dep only in its next run. Until then, the digest that is returned stands for the weights.
    """
    places = list_weights(*backbone_names)
    was_watching = places == list_watched(pipeline, stage)
    if all(Path(place).exists() for place in list_watched(pipeline, stage)) or places:  # a colleague may lack them
        watch(pipeline, stage, places)
    keep_out_of_git(pipeline, data)
    weights = [place for name in backbone_names for place in find_weights(name)]
    return digest_stamps(weights) if weights and not was_watching else None
