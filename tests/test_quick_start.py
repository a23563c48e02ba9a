"""The committed experiment, as a new user runs it."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import average_precision_score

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
    assert {"F1", "metrics/loss/t3.csv"} <= plots["data"].keys()
