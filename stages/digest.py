"""Digests of the code that a stage can reach, which change only when that code's meaning may have.

From the stage's script it follows each name to its definition, across modules. A function, a class or a constant
counts whole, and so does any other statement at the top of an imported module. Comments, docstrings, layout, line
ends, functions' annotations and definitions that nothing reaches do not count.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ddp.base.errors import DDPError

# The version is only recorded, and the plan adds those extensions that a stage uses.
UNFOLLOWED = ("__version__", "extensions.yaml")
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Target(NamedTuple):
    """What an import binds: a module, or a name in it."""

    module: str
    name: str | None = None


@cache
def _file_of(module: str) -> Path | None:
    """None for a module outside the project."""
    path = Path(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


class _Meaning(ast.NodeTransformer):
    """Removes what never runs."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> Any:
        only_for_types = ast.unparse(node.test) == "TYPE_CHECKING" and not node.orelse
        return None if only_for_types else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        return self.generic_visit(node)


def _spelled(node: Any) -> Any:
    """Like ast.dump, without the empty fields in which versions of Python differ."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.JoinedStr):
        return ["f", *(part for part in map(_spelled, node.values) if part != "''")]
    if isinstance(node, ast.AST):
        fields = [(name, _spelled(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return [type(node).__name__, *fields]
    return list(map(_spelled, node)) if isinstance(node, list) else node


def _defined_by(statement: ast.stmt) -> str | None:
    if isinstance(statement, Function | ast.ClassDef):
        return statement.name
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        return getattr(statement.targets[0], "id", None)
    if isinstance(statement, ast.AnnAssign):
        return getattr(statement.target, "id", None)
    return None


class Module:
    def __init__(self, name: str, file: Path) -> None:
        self.name = name
        self.file = file
        try:
            tree = _Meaning().visit(ast.parse(file.read_bytes(), str(file)))
        except SyntaxError as error:
            raise DDPError(f"{file}, line {error.lineno}: {error.msg}.") from None
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []
        self.loads: list[str] = []  # the modules that importing this one imports
        for statement in tree.body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self.loads += [target.module for _, target in self._bindings(statement)]
            elif defined := _defined_by(statement):
                self.definitions[defined].append(statement)
            else:
                self.effects.append(statement)
        self.imports: dict[str, set[Target]] = defaultdict(set)  # those inside functions too
        for node in ast.walk(tree):
            for alias, target in self._bindings(node):
                self.imports[alias].add(target)

    def _bindings(self, node: ast.AST) -> Iterator[tuple[str, Target]]:
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name.partition(".")[0], Target(alias.name)) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = list(self.file.parts[: -node.level]) if node.level else []
            source = ".".join([*package, *filter(None, [node.module])])
            for alias in node.names:
                if alias.name == "*":
                    raise DDPError(
                        f"{self.file}, line {node.lineno}: name what you import, so that it can be followed."
                    )
                submodule = f"{source}.{alias.name}"
                yield (
                    alias.asname or alias.name,
                    Target(submodule) if _file_of(submodule) else Target(source, alias.name),
                )


@cache
def _module(name: str) -> Module | None:
    file = _file_of(name)
    return Module(name, file) if file else None


@cache
def _read(statement: ast.stmt, folder: Path) -> tuple[str, set[tuple[str, str | None]]]:
    """Its meaning as text, and each name in it with the attribute that follows, if any."""
    nodes = list(ast.walk(statement))
    attributes = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = {(node.id, attributes.get(node)) for node in nodes if isinstance(node, ast.Name)}
    files = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node.value in _data_files(folder)]
    contents = [(folder / file).read_bytes().replace(b"\r\n", b"\n") for file in files]
    return repr([_spelled(statement), contents]), names


class _Reach:
    """All that some modules can run, as text under each module and name."""

    def __init__(self) -> None:
        self.found: dict[str, dict[str, str]] = {}

    def load(self, name: str) -> Module | None:
        """What importing it runs."""
        module = _module(name)
        if module and name not in self.found:
            self.found[name] = {}
            for imported in (name.rpartition(".")[0], *module.loads):
                if imported:
                    self.load(imported)
            if module.effects:
                self._add(module, "", module.effects)
        return module

    def follow(self, target: Target) -> None:
        if module := self.load(target.module):
            for name in [target.name] if target.name else [*module.definitions, *module.imports]:
                self._name(module, name)

    def _name(self, module: Module, name: str, attribute: str | None = None) -> None:
        if name in UNFOLLOWED:
            return
        if name in module.definitions:
            self._add(module, name, module.definitions[name])
        for target in sorted(module.imports.get(name, ()), key=str):
            key = f"{name}.{attribute} from {target.module}.{target.name}"
            if key not in self.found[module.name]:
                self.found[module.name][key] = ""
                # After `import a.b`, the attribute that follows `a` is not a name in a.b.
                dotted = target.module.startswith(f"{name}.")
                self.follow(target if target.name or dotted else Target(target.module, attribute))

    def _add(self, module: Module, name: str, statements: list[ast.stmt]) -> None:
        found = self.found[module.name]
        if name in found:
            return
        parts = [_read(statement, module.file.parent) for statement in statements]
        found[name] = repr([text for text, _ in parts])
        for _, names in parts:
            for used, attribute in names:
                self._name(module, used, attribute)


@cache
def _data_files(folder: Path) -> set[str]:
    """A file beside a module, such as a template, counts where the code names it."""
    return {file.name for file in folder.iterdir() if file.is_file() and file.suffix != ".py"} - set(UNFOLLOWED)


def digests(modules: Iterable[str]) -> dict[str, str]:
    """A digest for each module of the project that these modules reach, of the part that they reach."""
    reach = _Reach()
    for name in modules:
        if _file_of(name) is None:
            raise DDPError(f"There is no module {name} in this project.")
        reach.follow(Target(name))
    return {
        name: hashlib.sha256(repr(sorted(parts.items())).encode()).hexdigest()[:16]
        for name, parts in sorted(reach.found.items())
        if parts
    }
