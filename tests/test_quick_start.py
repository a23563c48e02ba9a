"""The committed experiment, as a new user runs it."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import average_precision_score, f1_score

import ddp
from tests.conftest import ROOT
from tests.project import CHEAP, Project

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quick start"))
    project.run("dvc", "repro")
    return project


def test_it_learns_and_then_has_nothing_to_do(project):
    summary, committed = project.json(), json.loads((ROOT / "metrics/summary.json").read_text())
    assert min(summary["last"]["mAP"], summary["gated"]["last"]["mAP"]) > 80
    assert summary["last"]["mAP"] == pytest.approx(committed["last"]["mAP"], abs=1)
    assert summary["gated"]["last"]["mAP"] == pytest.approx(committed["gated"]["last"]["mAP"], abs=0.2)
    assert project.stages("repro") == set()


def test_the_outputs_have_their_documented_shapes_and_meaning(project):
    artifacts = project.root / "artifacts"
    assert load_file(artifacts / "prompts/t2.safetensors")["visual"].shape == (4, 2, 16, 384)
    labels = dict(line.split(",")[:2] for line in (artifacts / "data/labels.csv").read_text().splitlines())
    precisions = []
    for task in ("t1", "t2", "t3"):
        s = np.load(artifacts / f"similarities/{task}.npz")
        assert (s["positive"].shape, s["negative"].dtype) == ((150, 2), np.float32)
        for name, margins in zip(s["classes"], (s["positive"] - s["negative"]).T, strict=True):
            precisions.append(
                average_precision_score([name in labels[f"scenes/{image}"] for image in s["images"]], margins)
            )
    assert project.json()["last"]["mAP"] == pytest.approx(100 * np.mean(precisions), abs=1e-3)


def test_evaluate_gives_the_pipelines_last_figures(project):
    found, summary = (
        json.loads(project.run("ddp", "evaluate", "artifacts/model.safetensors", "demo", "--json")),
        project.json(),
    )
    assert found["last"] == pytest.approx(summary["last"], abs=0.02)
    assert found["gated"]["last"] == pytest.approx(summary["gated"]["last"], abs=0.02)


def test_a_gamma_experiment_moves_f1_alone(project):
    project.commit()
    assert project.stages("exp", "run", "-S", "pcd.gamma=0.77777") == CHEAP
    changes = json.loads(project.run("dvc", "metrics", "diff", "--json"))["metrics/summary.json"]
    assert changes.keys() & {"avg.CF1", "avg.OF1"}
    assert not [key for key in changes if "mAP" in key or key.startswith(("last", "gate", "plain"))]
    assert "avg.CF1" in project.run("dvc", "exp", "show", "--csv")
    plots = json.loads(project.run("dvc", "plots", "diff", "--json"))
    assert "errors" not in plots
    assert plots["data"].keys() == {"mAP", "CF1", "OF1", "loss"}
    assert all(plot["content"]["data"]["values"] for (plot,) in plots["data"].values())
    command = re.search(r"    (dvc exp show .+)", (ROOT / "docs/pipeline.md").read_text())[1]
    table = project.run(*shlex.split(command), "--md")
    assert "0.77777" in table and "avg.CF1" in table
    assert max(map(len, table.splitlines())) <= 120


def test_a_runs_results_come_as_tables(project):
    project.commit()
    project.run("dvc", "exp", "run", "--temp", "--name", "strict", "-S", "pcd.tau_max=1.5", "evaluate")
    run = ddp.load_run(project.root)
    table = run.predictions()
    assert list(table) == ["image", "class", "score", "present", "label"]
    assert len(table) == 150 * 6 and Path(table.image[0]).is_file()
    assert 100 * f1_score(table.label, table.present) == pytest.approx(project.json()["last"]["OF1"], abs=1e-3)
    first = run.predictions(task=1, method="gated")
    assert len(first) == 80 * 2
    arrows = first[first["class"] == "arrow"]
    (ap,) = run.per_class().query("method == 'gated' and task == 1 and `class` == 'arrow'").AP
    assert ap == pytest.approx(100 * average_precision_score(arrows.label, arrows.score))
    strict = ddp.load_run(project.root, "strict").predictions()
    assert strict.present.equals(table.score > 1.5 * np.log(4)) and not strict.present.equals(table.present)
    with pytest.raises(ddp.DDPError, match="no experiment or commit 'lax'"):
        ddp.load_run(project.root, "lax")
