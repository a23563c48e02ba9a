"""The manual: its links, its lists, its figures and both guides."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.rescore import Run
from docs.generate import render_pages
from tests.conftest import ROOT
from tests.project import Project

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These are tested in test_quick_start, and by `install_afresh`.
INSTALLING = ("make run", "python3 -m venv .venv", "source .venv/bin/activate", "pip install .")


def read(page):
    return page.read_text("utf-8")


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", read(page), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_and_named_benchmarks_exist(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in list_anchors(target), f"{file}#{anchor}"
    for name in re.findall(r"benchmarks\.(\w+)", read(page)) if page in MANUAL else ():
        assert (ROOT / f"benchmarks/{name}.py").exists()


def test_the_readme_names_every_page_and_the_manual_stays_short():
    assert all(f"(docs/{page.name})" in read(MANUAL[0]) for page in MANUAL[1:])
    assert sum(len(read(page).split()) for page in MANUAL) <= 16_000


def test_the_code_names_only_pages_that_exist():
    sources = [file for folder in ("ddp", "stages", "benchmarks") for file in (ROOT / folder).rglob("*.py")]
    named = {name for file in [*sources, *ROOT.glob("*.yaml")] for name in re.findall(r"docs/[\w-]+\.md", read(file))}
    assert named and all((ROOT / name).exists() for name in named)


def test_the_lists_follow_the_code():
    for page, text in render_pages().items():
        assert read(page) == text, "Run: python docs/generate.py"


def read_voc_labels(voc, classes):
    lists = (voc / f"VOC2007/ImageSets/Main/{name}_test.txt" for name in classes)
    return pd.concat([pd.read_csv(file, sep=r"\s+", header=None)[1] for file in lists], axis=1).values == 1


def measure(labels, scores, threshold):
    f1 = [f1_score(labels, scores > threshold, average=kind) for kind in ("macro", "micro")]
    return "/".join(f"{100 * figure:.1f}" for figure in (average_precision_score(labels, scores), *f1))


@pytest.mark.long
@pytest.mark.parametrize(("name", "columns"), [("text", 5), ("1-epoch", 5), ("20-epochs", 6)])
def test_the_shipped_similarities_give_the_figures_of_the_docs(real, name, columns):
    run = f"results/voc-b4-c2-{name}"
    voc = real("voc2007") / "VOCdevkit"
    command = [sys.executable, "-m", "benchmarks.rescore", run, voc, "pcd.gamma=0.7"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    last = re.search(r"^9  .*", printed, re.MULTILINE)[0].replace(" / ", "/").split()[1:]
    assert len(last) == columns and all(figures in read(ROOT / "docs/results.md") for figures in last)

    step = Run.open(ROOT / run, str(voc), {}).read_experiment().steps[-1]
    labels = read_voc_labels(voc, step.classes)
    assert last[0] == measure(labels, step.all_scores["prompts"], 7 * 1.386294)
    gate = np.load(ROOT / "results/voc-b4-c2-gate/t9.npz")["scores"].astype(float)
    assert last[2] == measure(labels, gate, 0.65)
    assert last[3] == measure(labels, gate + 0.1 * np.tanh(step.all_scores["prompts"] / 5), 0.73)


@pytest.mark.long
def test_each_task_of_the_papers_run_has_its_figures_in_the_docs(real):
    voc = real("voc2007") / "VOCdevkit"
    run = Run.open(ROOT / "results/voc-b4-c2-20-epochs", str(voc), {})
    rows = []
    for task, step in enumerate(run.read_experiment().steps):
        labels = read_voc_labels(voc, step.classes)
        shown = labels.any(1)
        temperature = 1 + 6 * (task / 8) ** 0.2
        cells = [measure(labels[shown], step.all_scores["prompts"][shown], temperature * np.log(4))]
        for theirs in run.notes["authors"].values():
            cells.append("/".join(f"{figures[task]:.1f}" for figures in theirs.values()))
        rows.append(f"| {task + 1} | {' | '.join(cells)} |\n")
    assert len(rows) == 9 and f"---|\n{''.join(rows)}\n" in read(ROOT / "docs/results.md")


@pytest.mark.long
def test_one_class_explains_the_lead_over_the_authors_code(real):
    voc = real("voc2007") / "VOCdevkit"
    run = Run.open(ROOT / "results/voc-b4-c2-1-epoch", str(voc), {})
    step = run.read_experiment().steps[-1]
    labels = read_voc_labels(voc, step.classes)
    margins = step.all_scores["prompts"].copy()
    margins[:, step.classes.index("aeroplane")] = 0
    gaps = []
    for seen, theirs in zip(range(4, 21, 2), run.notes["authors"]["Their code, one epoch"]["mAP"], strict=True):
        rows = labels[:, :seen].any(1)
        gaps.append(abs(100 * average_precision_score(labels[rows, :seen], margins[rows, :seen]) - theirs))
    assert f"within {max(gaps):.1f} mAP of them" in read(ROOT / "docs/results.md")


def list_commands(guide):
    commands = re.findall(r"^    (\S.*)", read(ROOT / "docs" / guide), re.MULTILINE)
    return [command for command in commands if command not in INSTALLING]


@pytest.mark.long
def test_the_researchers_guide(tmp_path, clip_name, monkeypatch):
    """Drawn scenes stand for VOC, and a tiny tower for CLIP."""
    project = Project(tmp_path)
    (tmp_path / "data/voc2007.yaml").write_text("classes: 6\nscenes: {train: 40, test: 24, seed: 0}\n")
    project.run("git", "config", "user.name", "Test")
    project.run("git", "config", "user.email", "test@example.org")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    printed = {}
    for command in list_commands("researcher-guide.md"):
        printed[" ".join(command.split()[:2])] = project.run("bash", "-c", command.replace("clip-b16", clip_name))
    assert "2 of 2 tasks" in printed["ddp progress"]
    assert {"last", "plain", "gated", "nearest"} <= project.json().keys()
    assert all(word in printed["ddp compare"] for word in ("tabular", "Nearest mean", "Separate heads", "DDP", "pm"))


def install_afresh(folder):
    """Without the test extra, which holds some dependencies at older versions than a user gets."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    shutil.copytree(ROOT / "ddp", folder / "source/ddp")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", "--no-compile", folder / "source"], check=True)
    return folder / "venv/bin"


@pytest.mark.long
def test_the_photographers_guide(real, tmp_path, empty_store):
    """With no more than 30 photographs, a check draws the two that the guide answers."""
    slice_ = real("coco2014_slice") / "coco_slice"
    table = pd.read_csv(slice_ / "labels.csv").fillna("")
    bicycles, giraffes, dogs = (
        table.image[table.labels.str.contains(name)] for name in ("bicycle", "giraffe", r"\bdog")
    )
    names = [f"Pictures/{number:04}.jpg" for number in (*range(412, 420), *range(977, 993))] + [
        "rex/1.jpg",
        "rex/2.jpg",
    ]
    for name, source in zip(names, [*bicycles[:8], *giraffes[:8], *dogs[:10]], strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(slice_ / source, tmp_path / name)
    subprocess.run(["exiftool", "-overwrite_original", "-subject=Giraffe", *names[9:16]], cwd=tmp_path, check=True)
    before = {file: file.read_bytes() for file in tmp_path.glob("Pictures/*")}
    programs = install_afresh(tmp_path)
    environment = os.environ | {"BROWSER": "true", "PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": ""}
    printed = {}
    for command in list_commands("photographer-guide.md"):
        name = command.split()[1]
        with subprocess.Popen(shlex.split(command), cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as process:
            printed[name] = (process.stdout.readline() if name == "review" else process.stdout.read()).decode()
            if name == "review":
                process.send_signal(signal.SIGINT)
            assert process.wait() == 0 or name == "review", command
        if name == "predict":
            assert "bicycle" in (tmp_path / "Pictures/0412.jpg.xmp").read_text()
            assert not (tmp_path / "Pictures/0977.jpg.xmp").exists()
    assert printed["review"].startswith("http://127.0.0.1:")
    assert all(name in printed["quality"] for name in ("Giraffe", "beach", "bicycle", "Rex"))
    assert before == {file: file.read_bytes() for file in tmp_path.glob("Pictures/*")}
