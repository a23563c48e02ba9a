"""What a backbone's name stands for. No torch."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ddp.base.errors import DDPError


class Alias(NamedTuple):
    source: str
    image_size: int | None = None  # where the checkpoint's own is not the one to use
    revision: str | None = None  # the commit of the hub that the project's figures were measured on
    repository: str | None = None  # of an open_clip model's weights


ALIASES = {
    "clip-b16": Alias(
        "ViT-B-16-quickgelu:openai",
        revision="977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
        repository="timm/vit_base_patch16_clip_224.openai",
    ),
    "siglip2-b": Alias("google/siglip2-base-patch16-224", revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
    "dinov2-s": Alias("facebook/dinov2-small", 224, "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-b": Alias("facebook/dinov2-base", 224, "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
}
# open_clip's `MODEL:` or `local-dir:`. A single letter before the colon is a drive of Windows.
PREFIX = re.compile(r"[\w.-]{2,}:")


def resolve_alias(name: str) -> Alias:
    """An alias, like any name on the hub, may end in @REVISION."""
    alias, at, revision = name.partition("@")
    if alias not in ALIASES:
        return Alias(name)
    return ALIASES[alias]._replace(source=ALIASES[alias].source + at + revision)


def split_prefix(name: str) -> tuple[str, str]:
    """Such as ("local-dir", FOLDER), or ("", name) for a name without a prefix."""
    prefix = PREFIX.match(name)
    return (prefix[0][:-1], name[prefix.end() :]) if prefix and not Path(name).is_dir() else ("", name)


def _is_single(name: str) -> bool:
    return bool(name) and ("+" not in name or Path(split_prefix(name)[1]).expanduser().exists())


def split_pair(name: str) -> list[str]:
    """Both names of A+B, or the one name. A + in the path of a local copy joins nothing."""
    if _is_single(name):
        return [name]
    cuts = [[name[:at], name[at + 1 :]] for at, letter in enumerate(name) if letter == "+"]
    whole = [pair for pair in cuts if all(map(_is_single, pair))]
    if not whole:
        raise DDPError(f"backbone.name={name} should be one backbone, or two joined by a +.")
    return whole[0]


def anchor(name: str) -> str:
    """With a local path made absolute, so that it holds in any working folder."""
    prefix, place = split_prefix(name)
    local = Path(place).expanduser()
    if name in ALIASES or prefix == "hf-hub" or not local.exists():
        return name
    return change_place(name, lambda _: os.path.abspath(local))  # noqa: PTH100


def change_place(name: str, change: Callable[[str], str]) -> str:
    prefix, place = split_prefix(name)
    return f"{prefix}{':' if prefix else ''}{change(place)}"
