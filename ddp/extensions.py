"""The losses, decision rules and methods that extensions.yaml lists.

The list is data, and a module is imported only when it is used. So adding one changes no other stage's code.
"""

from functools import cache
from importlib import import_module, resources
from types import ModuleType
from typing import Literal

from ddp.base.errors import DDPError
from ddp.base.settings import Settings
from ddp.base.yaml_text import parse_yaml

Kind = Literal["losses", "rules", "methods"]
KINDS: tuple[Kind, ...] = ("losses", "rules", "methods")


@cache
def listed(kind: Kind) -> dict[str, str]:
    """Each name with its module."""
    file = resources.files("ddp") / "extensions.yaml"
    return parse_yaml(file.read_text("utf-8"), file)[kind] or {}


def module_name(kind: Kind, name: str) -> str:
    if name not in listed(kind):
        raise DDPError(f"{name!r} is not one of the {kind}: {', '.join(listed(kind))}.")
    return listed(kind)[name]


def load(kind: Kind, name: str) -> ModuleType:
    return import_module(module_name(kind, name))


def section_of(kind: Kind, name: str) -> tuple[str, type[Settings] | None]:
    """The name of its section of the settings, and the section's type if it has any settings."""
    module = load(kind, name)
    return getattr(module, "SECTION", name), getattr(module, "Config", None)


def title_of(module: ModuleType, config: Settings | None) -> str:
    """A rule's or a method's name in tables. Its settings may refine it."""
    return getattr(config, "title", module.TITLE)
