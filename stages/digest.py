"""A digest of the code that a stage can reach, which changes only when that code's meaning may have.

From the stage's `main` it follows each name to its definition, across modules, and numbers the definitions as it meets
them. The numbers stand in for names and places, so a function, a class or a constant may be renamed or moved. Comments,
docstrings, layout, functions' annotations and definitions that nothing reaches do not count either.
"""

import ast
import hashlib
import symtable
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ddp.base.errors import DDPError

# The version is only recorded, and the plan adds those extensions that a stage uses.
UNFOLLOWED = ("__version__", "extensions.yaml")
EFFECTS = "<effects>"  # the name of a module's statements that define nothing


class Target(NamedTuple):
    """A module, or a name in it."""

    module: str
    name: str = ""


@cache
def _find_file(module: str) -> Path | None:
    """None for a module outside the project."""
    path = Path(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


def _find_member(module: str, name: str) -> Target:
    return Target(f"{module}.{name}") if _find_file(f"{module}.{name}") else Target(module, name)


def _is_run(node: Any) -> bool:
    """Imports count through the names that they bind."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_for_types = isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "TYPE_CHECKING"
    return not (is_docstring or is_for_types or isinstance(node, ast.Import | ast.ImportFrom))


def _find_globals(scope: symtable.SymbolTable) -> set[str]:
    names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() or symbol.is_imported()}
    return names.union(*map(_find_globals, scope.get_children()))


class Module:
    def __init__(self, name: str, file: Path) -> None:
        self.name = name
        self.file = file
        try:
            tree = ast.parse(file.read_bytes(), str(file))
        except SyntaxError as error:
            raise DDPError(f"{file}, line {error.lineno}: {error.msg}.") from None
        self.bindings: dict[str, list[ast.stmt | Target]] = defaultdict(list)
        self.loads = [name.rpartition(".")[0]]  # the modules that importing this one imports
        for node in ast.walk(tree):
            for alias, target, module in self._read_import(node):
                if target not in self.bindings[alias]:
                    self.bindings[alias].append(target)
                if node in tree.body:
                    self.loads.append(module)
        for statement in filter(_is_run, tree.body):
            match statement:
                case ast.FunctionDef(defined) | ast.ClassDef(defined):
                    statement.name = "_"
                case ast.Assign([ast.Name(defined)]) | ast.AnnAssign(ast.Name(defined)):
                    pass
                case _:
                    defined = EFFECTS
            self.bindings[defined].append(statement)

    def _read_import(self, node: ast.AST) -> Iterator[tuple[str, Target, str]]:
        """Each name that it binds, what that stands for, and the module that is imported for it."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or bound, Target(bound), alias.name
        elif isinstance(node, ast.ImportFrom):
            package = self.file.parts[: -node.level] if node.level else ()
            source = ".".join([*package, *filter(None, [node.module])])
            for alias in node.names:
                if alias.name == "*":
                    raise DDPError(f"{self.file}, line {node.lineno}: name what you import, so that it is followed.")
                target = _find_member(source, alias.name)
                yield alias.asname or alias.name, target, target.module


@cache
def _read_module(name: str) -> Module | None:
    file = _find_file(name) if name else None
    return Module(name, file) if file else None


def _trace(target: Target) -> Target:
    """Through any imports, to where it is defined."""
    module = _read_module(target.module)
    if not (module and target.name):
        return target
    match module.bindings.get(target.name):
        case None:
            return Target("builtins", target.name)
        case [Target() as imported]:
            return _trace(imported)
    return target


@cache
def _spell(statement: ast.stmt, module: Module) -> tuple[str, list[Target]]:
    """Its meaning as text, with a gap for each name from outside it, and what those names stand for."""
    global_names = _find_globals(symtable.symtable(ast.unparse(statement), "", "exec"))
    targets = []

    def locate(node: Any) -> Target | None:
        if isinstance(node, ast.Name) and node.id in global_names and node.id in module.bindings:
            return _trace(Target(module.name, node.id))
        if isinstance(node, ast.Attribute) and (owner := locate(node.value)) and not owner.name:
            return _trace(_find_member(owner.module, node.attr))
        return None

    def spell(node: Any) -> Any:
        """Like ast.dump, without the empty fields and texts in which versions of Python differ."""
        if target := locate(node):
            targets.append(target)
            return "gap"
        if isinstance(node, ast.Constant):
            return repr(_read_data_files(module.file.parent).get(node.value, node.value))
        if isinstance(node, ast.JoinedStr):
            return ["f", *(part for part in map(spell, node.values) if part != "''")]
        if isinstance(node, ast.arg):
            return node.arg
        if isinstance(node, ast.AST):
            fields = [(name, spell(value)) for name, value in ast.iter_fields(node) if name != "returns"]
            return [type(node).__name__, *(field for field in fields if field[1] not in (None, []))]
        return list(map(spell, filter(_is_run, node))) if isinstance(node, list) else node

    return repr(spell(statement)), targets


@cache
def _read_data_files(folder: Path) -> dict[Any, bytes]:
    """A file beside a module, such as a template, counts where the code names it."""
    files = [file for file in folder.glob("*.*") if file.is_file() and file.suffix != ".py"]
    return {file.name: file.read_bytes().replace(b"\r\n", b"\n") for file in files if file.name not in UNFOLLOWED}


def _spell_reach(roots: Iterable[Target]) -> tuple[str, set[str]]:
    """All that the roots can run, as text, and the modules in which that lies."""
    reached: list[Target] = []
    numbers: dict[Target, int] = {}

    def refer(target: Target) -> Target | int:
        if _read_module(target.module) is None or target.name in UNFOLLOWED:
            return target
        if target not in numbers:
            numbers[target] = len(reached)
            reached.append(target)
        return numbers[target]

    texts: list[Any] = [refer(_trace(root)) for root in roots]
    for number, (module_name, name) in enumerate(reached):  # which grows meanwhile
        module = _read_module(module_name)
        assert module
        if not name:  # a module that is used as a whole, so its names count
            texts.append([(own, refer(_trace(Target(module_name, own)))) for own in sorted(module.bindings)])
        for binding in module.bindings.get(name, ()):
            text, targets = ("", [_trace(binding)]) if isinstance(binding, Target) else _spell(binding, module)
            texts.append((number, text, list(map(refer, targets))))
    return repr(texts), {target.module for target in reached}


def digest_code(roots: Iterable[Target]) -> str:
    """The statements at the top of each module that is imported on the way count too."""
    text, names = _spell_reach(roots)
    imported = list(names)
    effects = []
    for module in filter(None, map(_read_module, imported)):  # which grows meanwhile
        imported += set(module.loads).difference(imported)
        if EFFECTS in module.bindings:
            effects.append(_spell_reach([Target(module.name, EFFECTS)])[0])
    return hashlib.sha256(repr([text, sorted(effects)]).encode()).hexdigest()[:16]
