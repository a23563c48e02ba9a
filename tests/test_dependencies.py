"""A stage whose `deps` miss code that it imports would serve stale results."""

import ast
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.conftest import ROOT

STAGES = {
    f"{file.parent.name}/{name}" if file.parent != ROOT else name: stage.get("do", stage)
    for file in (ROOT / "dvc.yaml", *ROOT.glob("dpc/dvc.yaml"))
    for name, stage in YAML(typ="safe").load(file)["stages"].items()
}


def imports(file):
    """Every module that a file may import, inside functions too."""
    for node in ast.walk(ast.parse((ROOT / file).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def closure(module):
    """The project's files, and the other packages, that a module reaches."""
    files, packages, waiting = set(), set(), [module]
    while waiting:
        parts = waiting.pop().split(".")
        packages.add(parts[0])
        if (ROOT / (file := Path(*parts).with_suffix(".py"))).is_file() and file not in files:
            files.add(file)
            waiting += imports(file)
    return files, packages


def uncovered(stage):
    files, _ = closure(stage["cmd"].split()[2])
    return sorted(str(file) for file in files if not any(file.is_relative_to(dep) for dep in stage["deps"]))


@pytest.mark.parametrize("name", STAGES)
def test_deps_cover_the_imports(name):
    assert uncovered(STAGES[name]) == []


def test_a_missing_dep_is_noticed():
    stage = STAGES["train"] | {"deps": [dep for dep in STAGES["train"]["deps"] if dep != "ddp/backbone"]}
    assert "ddp/backbone/prefix_kernel.py" in uncovered(stage)


def test_packages_run_no_code_of_their_own():
    """So no stage needs to list an __init__.py. The top one only defines names, whose imports wait until used."""
    for file in [*ROOT.glob("ddp/*/**/__init__.py"), *ROOT.glob("stages/**/__init__.py")]:
        assert [type(node) for node in ast.parse(file.read_text()).body] == [ast.Expr]


@pytest.mark.parametrize("name", ["download", "split", "package", "evaluate", "report"])
def test_cheap_stages_import_no_torch(name):
    assert not closure(f"stages.{name}")[1] & {"torch", "torchvision", "open_clip"}


def test_the_library_knows_nothing_of_the_pipeline():
    for file in ROOT.glob("ddp/**/*.py"):
        assert not {name.split(".")[0] for name in imports(file)} & {"stages", "dvc", "benchmarks"}


def test_ddp_does_not_depend_on_dpc():
    for module in (
        "ddp.tagger.tagger",
        *(stage["cmd"].split()[2] for name, stage in STAGES.items() if "/" not in name),
    ):
        assert not [file for file in closure(module)[0] if "dpc" in file.parts]
