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
# All that is ever looked up in such a module:
INTERFACE = ("loss", "decide", "Method", "Config", "SECTION", "TITLE", "INPUT", "NEEDS_TEXT", "ALL_AT_ONCE")


@cache
def list_modules(kind: Kind) -> dict[str, str]:
    """Each name with its module."""
    file = resources.files("ddp") / "extensions.yaml"
    return parse_yaml(file.read_text("utf-8"), file)[kind] or {}


def find_module(kind: Kind, name: str) -> str:
    if name not in list_modules(kind):
        raise DDPError(f"{name!r} is not one of the {kind}: {', '.join(list_modules(kind))}.")
    return list_modules(kind)[name]


def load(kind: Kind, name: str) -> ModuleType:
    return import_module(find_module(kind, name))


def find_section(kind: Kind, name: str) -> tuple[str, type[Settings] | None]:
    """The name of its section of the settings, and the section's type if it has any settings."""
    module = load(kind, name)
    return getattr(module, "SECTION", name), getattr(module, "Config", None)


def find_title(module: ModuleType, config: Settings | None) -> str:
    """A rule's or a method's name in tables. Its settings may refine it."""
    return getattr(config, "title", module.TITLE)
