"""Where local weights lie, for files that may be shared and so hold no absolute path. No torch.

A model file has their path from its own folder, or from the home folder. For a model that has been moved, the user's
own machine remembers where they were last loaded from.
"""

import copy
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from ddp.backbone.naming import ALIASES, anchor, change_place, split_pair, split_prefix
from ddp.base.errors import DDPError
from ddp.base.files import mask_path, write_bytes


def find_weights(name: str) -> list[Path]:
    """The local files or folders of one backbone or of A+B."""
    places = (Path(split_prefix(member)[1]).expanduser() for member in split_pair(name) if member not in ALIASES)
    return [place for place in places if place.exists()]


def _note_of(fingerprint: str) -> Path:
    return user_state_path("ddp", appauthor=False) / "backbones" / fingerprint


def remember_place(name: str, fingerprint: str) -> None:
    for place in find_weights(name):
        with suppress(DDPError, OSError):  # then only a model that stays where it is finds its weights
            write_bytes(_note_of(fingerprint), os.fsencode(place.absolute()))


def mask_name(name: str) -> str:
    """For showing one backbone or A+B. It cannot be loaded by that name."""
    return "+".join(change_place(part, mask_path) for part in _split(name))


def _split(name: str) -> list[str]:
    """As `members`, also where the weights are not at hand."""
    with suppress(DDPError):
        return split_pair(name)
    return [name]


def _make_relative(place: str, folder: Path) -> str:
    path = Path(place)
    if not path.is_absolute():
        return place
    if path.is_relative_to(Path.home()) and not (path.is_relative_to(folder) and folder.is_relative_to(Path.home())):
        return f"~/{path.relative_to(Path.home()).as_posix()}"
    if path.parts[:2] != folder.parts[:2]:  # a way through the root would spell out the whole path
        return f"./{path.name}"
    return f"./{Path(os.path.relpath(path, folder)).as_posix()}"


def _make_absolute(place: str, folder: Path, fingerprints: list[str]) -> str:
    """Where the weights cannot be found, it gives the place where they should be."""
    if not place.startswith(("./", "~/")):
        return place
    expected = Path(os.path.normpath(folder / Path(place).expanduser()))
    remembered = [Path(os.fsdecode(note.read_bytes())) for note in map(_note_of, fingerprints) if note.is_file()]
    candidates = [expected, *(path for path in remembered if path.name == expected.name or len(fingerprints) == 1)]
    return str(next(filter(Path.exists, candidates), expected))


def hide_paths(header: dict[str, Any], file: Path) -> dict[str, Any]:
    """A model's header, as `file` holds it."""
    header = copy.deepcopy(header)
    settings = header["settings"]
    for named in filter(None, [header["backbone"], header.get("partner"), settings.get("teacher")]):
        named["name"] = mask_name(named["name"])
    settings["data"]["path"] = mask_path(settings["data"]["path"])
    if "protocol" in settings:
        settings["protocol"]["targets"] = list(map(mask_path, settings["protocol"]["targets"]))
    folder = file.parent.resolve()
    names = map(anchor, _split(settings["backbone"]["name"]))
    relative = (change_place(name, lambda place: _make_relative(place, folder)) for name in names)
    settings["backbone"]["name"] = "+".join(relative)
    return header


def restore_paths(header: dict[str, Any], file: Path) -> dict[str, Any]:
    """The same, with a backbone's name that can be loaded here."""
    header = copy.deepcopy(header)
    folder = file.resolve().parent
    fingerprints = [header[role]["fingerprint"] for role in ("backbone", "partner") if header.get(role)]
    backbone = header["settings"]["backbone"]
    names = _split(backbone["name"]) if len(fingerprints) > 1 else [backbone["name"]]
    absolute = (change_place(name, lambda place: _make_absolute(place, folder, fingerprints)) for name in names)
    backbone["name"] = "+".join(absolute)
    return header
