"""Which stages a change of code reaches, and which way imports run."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from ddp.config import Config
from stages import digest
from stages.plan import plans
from tests.conftest import ROOT

ENCODING = {"encode", "statistics", "train", "infer", "gate", "methods", "visuals"}
SETTINGS = Config().updated({"heads.enabled": True})
LAYERS = ["base", "extensions", "data", "readers", "backbone", "compute", "features", "sidecars", "methods", "teaching"]
LAYERS += ["decide", "config", "figures", "engine", "tagger", "review", "experiments", "cli"]


def stages_of(file):
    return {name: stage.get("do", stage) for name, stage in YAML(typ="safe").load(ROOT / file)["stages"].items()}


def forget():
    digest._module.cache_clear()
    digest._file_of.cache_clear()


@pytest.fixture
def reached_by(tmp_path, monkeypatch):
    """The stages whose plan changes when `old` becomes `new` in a copy of a file."""
    for folder in ("ddp", "stages"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    forget()

    def reached(file, old, new):
        before, text = plans(SETTINGS), Path(file).read_text()
        forget()
        assert old in text
        Path(file).write_text(text.replace(old, new), newline="")
        return {stage for stage, plan in plans(SETTINGS).items() if plan != before[stage]}

    yield reached
    forget()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("ddp/readers/yolo.py", "\ndef find(", "\n# A comment.\ndef find("),
        ("ddp/methods/prompts/scorer.py", "DDP's similarities", "Another docstring"),
        ("ddp/methods/prompts/scorer.py", "are the same for every prompt", "have another docstring"),
        ("ddp/base/errors.py", "\n", "\r\n"),
        ("ddp/figures/page.html", "\n", "\r\n"),
        ("ddp/methods/prompts/scorer.py", "s[..., 0] - s[..., 1]", "(\n s[...,0]\n -s[...,1])"),
        ("ddp/methods/prompts/scorer.py", "def margins(s: Tensor)", "def margins(s: 'torch.Tensor')"),
        ("ddp/base/files.py", "\ndef read_text", "\ndef unused():\n    return 1\ndef read_text"),
        ("ddp/methods/prompts/losses/asymmetric.py", "math.log", "math.sqrt"),
        ("ddp/methods/baselines/joint.py", "ALL_AT_ONCE = True", "ALL_AT_ONCE = False"),  # which is off
        ("ddp/methods/dpc/losses.py", "25 *", "26 *"),
        ("ddp/tagger/tagger.py", "FIXED", "FROZEN"),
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
        ("ddp/methods/gate/scores.py", "FEW = 8", "FEW = 9", {"gate"}),
        ("ddp/methods/prompts/losses/bce.py", "-F.logsigmoid", "-2 * F.logsigmoid", {"train", "package"}),
        ("ddp/methods/prompts/scorer.py", "SHARPNESS = 20", "SHARPNESS = 21", {"train", "infer", "visuals"}),
        ("ddp/methods/prompts/start.py", "spread=0.05", "spread=0.06", {"train"}),
        ("ddp/methods/prompts/objective.py", "import torch\n", "import numpy as torch\n", {"train"}),
        ("ddp/decide/rules/gate.py", "0.65", "0.6", {"evaluate", "report"}),
        ("ddp/methods/baselines/heads.py", 'TITLE = "', 'TITLE = "Other ', {"methods"}),
        ("ddp/figures/page.html", "<h1>", "<h2>", {"report"}),
        ("ddp/backbone/layers.py", "1.702", "1.7", ENCODING),
        ("ddp/backbone/prefix_kernel.py", "tl.exp2", "tl.exp", ENCODING),
        ("ddp/backbone/layers.py", "\nclass Linear", "\ntorch.manual_seed(1)\nclass Linear", ENCODING | {"backbone"}),
        ("ddp/backbone/from_open_clip.py", "manual_seed(0)", "manual_seed(1)", {"backbone"}),
        ("stages/worker.py", "hours=6", "hours=7", ENCODING - {"visuals"}),
    ],
)
def test_changes_that_reach_some(reached_by, file, old, new, stages):
    assert reached_by(file, old, new) == stages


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
        ("from ddp.base.extra import helper", "pass  # as an extension may pass on its Config"),
        ("", "from ddp.base.extra import helper; helper()"),
    ],
)
def test_every_form_of_import_is_followed(reached_by, imports, use):
    Path("ddp/base/extra.py").write_text("VALUE = 1\ndef helper():\n    return VALUE\n")
    Path("stages/passing.py").write_text("from ddp.base.extra import helper\n")
    Path("stages/trial.py").write_text(f"{imports}\ndef main():\n    {use}")
    before = digest.digests(["stages.trial"])
    Path("ddp/base/extra.py").write_text("VALUE = 2\ndef helper():\n    return VALUE\n")
    forget()
    assert digest.digests(["stages.trial"]) != before


@pytest.mark.parametrize(("file", "folder"), [("dvc.yaml", "artifacts/plan"), ("dpc/dvc.yaml", "artifacts/dpc/plan")])
def test_every_stage_depends_on_its_plan_and_is_pushed(file, folder):
    for name, stage in stages_of(file).items():
        assert stage["cmd"].split()[2].endswith(f".{name}")
        assert name == "plan" or f"{folder}/{name}.json" in stage["deps"]
        assert "'push'" not in repr(stage["outs"])


def test_cheap_stages_import_no_torch():
    names = ("plan", "download", "split", "methods", "package", "evaluate", "report")
    modules = ", ".join(f"stages.{name}" for name in names)
    program = f"import sys, {modules}; stages.plan.plans(stages.plan.Config()); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for file in ROOT.glob("ddp/*/**/*.py"):
        own = file.relative_to(ROOT).parts
        for package, *parts in (name.split(".") for name in imports(file)):
            assert package not in ("stages", "dvc", "benchmarks"), file
            if package == "ddp" and parts:
                whole_settings = (file.name, parts[0]) == ("experiment.py", "config")  # for the rules' sections
                assert whole_settings or LAYERS.index(parts[0]) <= LAYERS.index(own[1]), (file, parts)
                if parts[0] == own[1] == "methods" and len(own) > 3:
                    assert parts[1] in (own[2], "task"), f"{file} sees another method's insides"
