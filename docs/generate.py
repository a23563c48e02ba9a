"""Write commands.md and parameters.md from the code: python docs/generate.py"""

import ast
import inspect
import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

from ddp.base.settings import Settings
from ddp.cli.main import app
from ddp.config import Baselines, Config
from ddp.methods.dpc.config import DpcConfig
from ddp.presets import choose_recipe

MARK = "<!-- docs/generate.py writes the rest. -->\n"


def _spell_option(option: Any) -> str:
    return f"{option.opts[-1]} {option.metavar}" if option.metavar else option.opts[-1]


def list_commands() -> Iterator[str]:
    """An option that several commands have is explained once."""
    commands: dict[str, Any] = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    options = {name: [own for own in command.params if own.opts[0][0] == "-"] for name, command in commands.items()}
    lines = {own: f"- `{_spell_option(own)}`: {own.help}" for each in options.values() for own in each if own.help}
    uses = Counter(lines.values())
    for name, command in sorted(commands.items()):
        arguments = [own.metavar for own in command.params if own not in options[name]]
        is_own = {own: uses[lines.get(own, "")] == 1 for own in options[name]}
        others = [f"`{own.opts[-1]}`" for own in options[name] if not is_own[own]]
        yield f"\n**`{' '.join([name, *arguments])}`** {command.help}" + f" ({', '.join(others)})" * bool(others)
        yield from (lines[own] for own in options[name] if is_own[own])
    yield "\n## Shared options\n"
    yield from sorted(line for line, count in uses.items() if count > 1)


def _read_docstrings(section: type) -> dict[str, str]:
    """Those under the fields, in the class and in its parents."""
    texts = {}
    for owner in reversed(section.__mro__[: section.__mro__.index(Settings)]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for field, following in pairwise(definition.body):  # type: ignore[attr-defined]
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                texts[ast.unparse(field.target)] = " ".join(ast.literal_eval(following.value).split())
    return texts


def _spell_value(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _list_keys(settings: Settings, fast: Settings, prefix: str, explained: set[str]) -> Iterator[str]:
    """Those with a docstring that is not yet `explained`."""
    for key, text in _read_docstrings(type(settings)).items():
        annotation = type(settings).model_fields[key].annotation
        choices = [
            own for part in (annotation, *get_args(annotation)) if get_origin(part) is Literal for own in get_args(part)
        ]
        default, in_fast = getattr(settings, key), getattr(fast, key)
        values = ", ".join(map(_spell_value, [default, *(own for own in choices if own != default)]))
        if text not in explained:
            explained.add(text)
            yield f"- `{prefix}{key}` ({values}{f'; fast {_spell_value(in_fast)}' * (in_fast != default)}): {text}"


def list_parameters() -> Iterator[str]:
    paper, fast = (Config().updated(choose_recipe(name)) for name in ("paper", "fast"))
    explained: set[str] = set()
    for name in (name for name in Config.model_fields if name not in Baselines.model_fields):
        yield f"\n## {name}\n"
        yield from _list_keys(getattr(paper, name), getattr(fast, name), "", explained)
    yield "\n## Baselines and rivals\n\nA key that several of them share is explained for the first.\n"
    for name in Baselines.model_fields:
        yield from _list_keys(getattr(paper, name), getattr(fast, name), f"{name}.", explained)
    yield "\n## DPC\n\nThese are in `dpc/params.yaml`, beside a `backbone` and a `runtime` as above.\n"
    for name, settings in DpcConfig():
        yield from _list_keys(settings, settings, f"{name}.", explained)


def render_pages() -> dict[Path, str]:
    """Each page's text, which keeps what stands above its mark."""
    lists = {"commands.md": list_commands(), "parameters.md": list_parameters()}
    pages = {Path(__file__).with_name(name): lines for name, lines in lists.items()}
    return {
        page: page.read_text("utf-8").partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
        for page, lines in pages.items()
    }


if __name__ == "__main__":
    for page, text in render_pages().items():
        page.write_text(text, "utf-8")
