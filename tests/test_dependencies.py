"""Which stages a change of code reaches, and which way imports run."""

import ast
import contextlib
import functools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from ddp.config import Config
from stages import digest
from stages.digest import Target, digest_code
from stages.plan import plan_stages
from tests.conftest import ROOT

ENCODING = {"encode", "statistics", "train", "infer", "gate", "learn", "methods", "visuals"}
SETTINGS = Config().updated({"heads.enabled": True})
LAYERS = ["base", "extensions", "sections", "data", "readers", "backbone", "compute", "features", "sidecars", "paper"]
LAYERS += ["methods", "config", "presets", "decide", "figures", "experiments", "library", "model", "fit", "tagger"]
LAYERS += ["review", "cluster", "cli"]


def stages_of(file):
    return {name: stage.get("do", stage) for name, stage in YAML(typ="safe").load(ROOT / file)["stages"].items()}


def forget():
    for remembering in (digest._find_file, digest._read_module, digest._read_data_files, digest._spell):
        remembering.cache_clear()


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """Of a copy of the code, which is the working folder meanwhile."""
    copy = tmp_path_factory.mktemp("code")
    for folder in ("ddp", "stages"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "backgrounds"))
    with contextlib.chdir(copy):
        forget()
        yield plan_stages(SETTINGS, {})
    forget()


@pytest.fixture
def reached_by(plans, monkeypatch):
    """The stages whose plan changes when `old` becomes `new` in a file. Only its folder is read again."""

    def reached(file, old, new):
        path = Path(file)
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new), newline="")
        read, read_again = digest._read_module, functools.cache(digest._read_module.__wrapped__)
        package = ".".join(path.parent.parts)
        digest._read_data_files.cache_clear()

        def read_module(name):
            return read_again(name) if package in (name, name.rpartition(".")[0]) else read(name)

        monkeypatch.setattr(digest, "_read_module", read_module)
        try:
            return {stage for stage, plan in plan_stages(SETTINGS, {}).items() if plan != plans[stage]}
        finally:
            path.write_text(text)

    return reached


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("ddp/readers/yolo.py", "\ndef find(", "\n# A comment.\ndef find("),
        ("ddp/paper/scorer.py", "The scorer", "Another docstring"),
        ("ddp/paper/scorer.py", "gives the class", "have another docstring"),
        ("ddp/base/errors.py", "\n", "\r\n"),
        ("ddp/figures/page.html", "\n", "\r\n"),
        ("ddp/paper/scorer.py", "s[..., 0] - s[..., 1]", "(\n s[...,0]\n -s[...,1])"),
        ("ddp/paper/scorer.py", "def compute_margins(s: Tensor)", "def compute_margins(s: 'torch.Tensor')"),
        ("ddp/base/files.py", "\ndef read_text", "\ndef unused():\n    return 1\ndef read_text"),
        ("ddp/methods/prompts/losses/asymmetric.py", "math.log", "math.sqrt"),
        ("ddp/methods/baselines/joint.py", "ALL_AT_ONCE = True", "ALL_AT_ONCE = False"),  # which is off
        ("ddp/methods/dpc/losses.py", "25 *", "26 *"),
        ("ddp/tagger/lesson.py", "No class is new", "Nothing is new"),
        ("ddp/__init__.py", '__version__ = "', '__version__ = "9'),
    ],
)
def test_changes_that_reach_no_stage(reached_by, file, old, new):
    assert reached_by(file, old, new) == set()


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("ddp/readers/yolo_settings.py", '"classes.txt"', '"names.txt"', {"download"}),
        ("ddp/readers/walk.py", '".jfif"', '".jpe"', {"download"}),
        ("ddp/methods/gate/detectors.py", "3e-4", "4e-4", {"statistics", "gate"}),
        ("ddp/methods/gate/detectors.py", "FEW = 8", "FEW = 9", {"gate"}),
        ("ddp/methods/prompts/losses/bce.py", "-F.logsigmoid", "-2 * F.logsigmoid", {"train", "package"}),
        ("ddp/paper/scorer.py", "SHARPNESS = 20", "SHARPNESS = 21", {"train", "infer", "visuals"}),
        ("ddp/methods/prompts/start.py", "spread=0.05", "spread=0.06", {"train"}),
        ("ddp/methods/prompts/objective.py", "import torch\n", "import numpy as torch\n", {"train"}),
        ("ddp/decide/rules/gate.py", "0.65", "0.6", {"evaluate", "report"}),
        ("ddp/methods/baselines/heads.py", 'TITLE = "', 'TITLE = "Other ', {"methods"}),
        ("ddp/figures/page.html", "<h1>", "<h2>", {"report"}),
        ("ddp/backbone/layers.py", "1.702", "1.7", ENCODING),
        ("ddp/backbone/prefix_kernel.py", "tl.exp2", "tl.exp", ENCODING),
        ("ddp/backbone/layers.py", "\nclass Linear", "\ntorch.manual_seed(1)\nclass Linear", ENCODING | {"backbone"}),
        ("ddp/backbone/from_open_clip.py", "manual_seed(0)", "manual_seed(1)", {"backbone"}),
        ("ddp/compute/runtime.py", "dist.all_reduce", "dist.reduce", ENCODING),
    ],
)
def test_changes_that_reach_some(reached_by, file, old, new, stages):
    assert reached_by(file, old, new) == stages


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """Of the stage `trial` in a project of these files."""

    def digest_files(files):
        for name, text in ({"ddp/__init__.py": "", "ddp/base/__init__.py": ""} | files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        forget()
        return digest_code([Target("stages.trial", "main")])

    monkeypatch.chdir(tmp_path)
    yield digest_files
    forget()


@pytest.mark.parametrize(
    ("imports", "use"),
    [
        ("from ddp.base.extra import helper", "helper()"),
        ("from ddp.base.extra import helper as other", "other()"),
        ("from ddp.base import extra", "extra.helper()"),
        ("from ddp.base import extra", "getattr(extra, 'helper')()"),
        ("import ddp.base.extra", "ddp.base.extra.helper()"),
        ("import ddp.base.extra as more", "more.helper()"),
        ("from .passing import helper", "helper()"),
        ("from . import passing", "vars(passing)['helper']()"),
        ("try:\n from ddp.base.extra import helper\nexcept ImportError:\n helper = None", "helper()"),
        ("", "from ddp.base.extra import helper; helper()"),
    ],
)
def test_every_form_of_import_is_followed(digest_of, imports, use):
    files = {
        "stages/passing.py": "from ddp.base.extra import helper",
        "stages/trial.py": f"{imports}\ndef main():\n {use}",
    }
    first, second = (
        digest_of(files | {"ddp/base/extra.py": f"VALUE = {value}\ndef helper():\n return VALUE"}) for value in (1, 2)
    )
    assert first != second


def test_two_definitions_cannot_change_places_unnoticed(digest_of):
    program = "A = {}\nB = {}\ndef main():\n return [A for B in ()], A - B"
    assert digest_of({"stages/trial.py": program.format(1, 2)}) != digest_of({"stages/trial.py": program.format(2, 1)})


def test_moving_and_renaming_reach_no_stage(plans, tmp_path, monkeypatch):
    shutil.copytree(Path.cwd(), tmp_path / "moved")
    monkeypatch.chdir(tmp_path / "moved")
    Path("ddp/paper").rename("ddp/article")
    Path("ddp/methods/baselines/heads.py").rename("ddp/methods/separate.py")
    scorer = Path("ddp/article/scorer.py")
    rest, _, function = scorer.read_text().partition("def compute_margins")
    Path("ddp/article/margins.py").write_text(f"from torch import Tensor\ns = 1\ndef compute_margins{function}")
    scorer.write_text(f"from .margins import compute_margins\n{rest}")
    renamed = {"ddp.paper": "ddp.article", "baselines.heads": "separate", "SHARPNESS": "BETA", "Placement": "Place"}
    renamed |= {"compute_margins": "subtract", "DDPError": "Refusal"}
    for file in [Path("ddp/extensions.yaml"), *Path().rglob("*.py")]:
        file.write_text(re.sub("|".join(renamed), lambda match: renamed[match[0]], file.read_text()))
    monkeypatch.setattr("ddp.extensions.list_modules", YAML(typ="safe").load(Path("ddp/extensions.yaml")).get)
    forget()
    assert plan_stages(SETTINGS, {}) == plans
    forget()


@pytest.mark.parametrize(("file", "folder"), [("dvc.yaml", "artifacts/plan"), ("dpc/dvc.yaml", "artifacts/dpc/plan")])
def test_every_stage_depends_on_its_plan_and_is_pushed(file, folder):
    for name, stage in stages_of(file).items():
        assert stage["cmd"].split()[3].removeprefix("dpc.") == name
        assert name == "plan" or f"{folder}/{name}.json" in stage["deps"]
        assert "'push'" not in repr(stage["outs"])


def test_cheap_stages_import_no_torch():
    names = ("plan", "download", "split", "learn", "methods", "package", "evaluate", "report")
    modules = ", ".join(f"stages.{name}" for name in names)
    program = (
        f"import sys, {modules}; stages.plan.plan_stages(stages.plan.Config(), {{}}); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for file in set(ROOT.glob("ddp/**/*.py")) - set(ROOT.glob("ddp/__*__.py")):
        own = file.relative_to(ROOT).with_suffix("").parts
        for package, *parts in (name.split(".") for name in imports(file)):
            assert package not in ("stages", "benchmarks"), file
            assert package != "dvc" or own[1] == "experiments", file
            if package == "ddp" and parts:
                assert LAYERS.index(parts[0]) <= LAYERS.index(own[1]), (file, parts)
                if parts[0] == own[1] == "methods" and len(own) > 3:
                    assert parts[1] in (own[2], "task"), f"{file} sees another method's insides"


def test_the_page_knows_only_the_public_classes():
    used = {name for file in ROOT.glob("ddp/review/*.py") for name in imports(file)}
    insides = ("ddp.library", "ddp.model", "ddp.fit", "ddp.tagger", "ddp.methods")
    public = {"Tagger", "Library", "Indexer", "FilesAhead", "Scores", "history", "Model", "ClassRecord"}
    public |= {"FEWEST", "GOOD_PRECISION", "seems_present"}
    assert {name.rpartition(".")[2] for name in used if name.startswith(insides)} == public
