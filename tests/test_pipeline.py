"""The pipeline's caching, resuming and processes, on a tiny backbone."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import ddp
from ddp.compute.batches import Batch
from ddp.config import Config
from ddp.methods.gate.detectors import Gate
from tests import tiny
from tests.project import CHEAP, Project

pytestmark = pytest.mark.long

STAGES = [["encode"], ["statistics", "t1", "t0"], ["train", "t1", "t0"], ["infer", "t1"], ["gate"]]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, table, clip_name):
    project = Project(tmp_path_factory.mktemp("pipeline"))
    # 37 images in batches of 9 leave a last batch of one, which one of two processes must sit out.
    options = [
        "--data",
        table,
        "--scenario",
        "B0-C2",
        "--backbone",
        clip_name,
        "train.batch_size=9",
        "runtime.device=cpu",
    ]
    project.run("ddp", "configure", *options)
    project.run("dvc", "repro")
    project.commit()
    return project


@pytest.fixture
def project(finished):
    yield finished
    finished.run("git", "reset", "--hard")
    finished.run("git", "clean", "--force")
    finished.run("dvc", "checkout", "--force")


def stage(project, name, *arguments):
    project.run(sys.executable, "-m", "stages", name, *arguments)


def test_gate_settings_retrain_nothing(project):
    before = project.json()
    ran = project.stages("exp", "run", "-S", "gate.enabled=false", "-S", "runtime.workers=1")
    assert ran == CHEAP | {"gate"}
    assert project.json() == {key: value for key, value in before.items() if not key.startswith("gate")} != before


def test_queued_sweeps_retrain_nothing(project):
    project.run("dvc", "exp", "run", "--queue", "-S", "pcd.tau_max=2,9")
    log = project.run("dvc", "exp", "run", "--run-all")
    assert log.count("Running stage 'evaluate'") == 2
    assert not any(
        f"Running stage '{name}" in log for name in ("download", "encode", "statistics", "train", "infer", "gate")
    )


def test_labels_and_images_outside_the_task_cannot_affect_it(project):
    artifacts = project.root / "artifacts"
    index, first = project.json("artifacts/training/index.json"), project.json("artifacts/split.json")["tasks"]["t1"]
    for row, image in enumerate(index["images"]):
        own = image[2][:2] if row in first["train"] else "11"
        image[2] = own + image[2][2:].translate(str.maketrans("01", "10"))
        if row not in first["train"]:
            image[1], index["digests"][row] = "no such image.png", "0" * 64
    outputs = {
        path: path.read_bytes()
        for path in (artifacts / "statistics/t1.safetensors", artifacts / "prompts/t1.safetensors")
    }
    for path in (*outputs, artifacts / "training/index.json"):
        path.unlink()  # they are links into DVC's cache
    (artifacts / "training/index.json").write_text(json.dumps(index))
    stage(project, "statistics", "t1", "t0")
    stage(project, "train", "t1", "t0")
    assert all(path.read_bytes() == content for path, content in outputs.items())


def test_a_tasks_gate_uses_statistics_up_to_that_task(project, table):
    config, artifacts = Config.read(project.root / "params.yaml"), project.root / "artifacts"
    paths = [table.parent / f"{row:03}.png" for row in range(37, 58)]
    images = tiny.images(tiny.backbone(config.backbone.name), paths, config)
    features = next(images.load([Batch(range(21))], tiny.runtime()))[1]
    first, second = (np.load(artifacts / f"gate/{task}.npz")["scores"] for task in ("t1", "t2"))
    np.testing.assert_allclose(
        first, Gate(load_file(artifacts / "statistics/t1.safetensors"), config.gate)(features), atol=1e-4
    )
    assert abs(second[:, :2] - first).max() > 0.01


def test_a_killed_stage_resumes_to_the_same_prompts_and_only_with_the_same_inputs(project):
    def train():
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr

    project.run("ddp", "configure", "train.epochs=5")
    command = [sys.executable, "-m", "stages", "train", "t1", "t0"]
    prompts = project.root / "artifacts/prompts/t1.safetensors"
    train()
    whole = prompts.read_bytes()
    child = subprocess.Popen(command, cwd=project.root)
    while not list(project.root.glob(".resume/*/epoch")) and child.poll() is None:
        time.sleep(0.005)
    child.kill()
    assert child.wait() == -signal.SIGKILL
    (unfinished,) = project.root.glob(".resume/*/epoch")

    for file, old, new in [
        ("params.yaml", "precision: auto", "precision: bf16"),
        ("artifacts/plan/train.json", '"code": "', '"code": "other'),
        ("artifacts/training/index.json", '"benchmark": null', '"benchmark":  null'),
    ]:
        project.edit(file, old, new)
        assert "Resuming" not in train()
        assert unfinished.exists()
        project.edit(file, new, old)
    assert "Resuming prompts t1 after step" in train()
    assert prompts.read_bytes() == whole
    assert not list(project.root.glob(".resume/*/epoch"))


def test_a_store_too_large_for_the_disk(project, empty_store):
    program = "import stages.session, stages.encode; stages.session.RESERVE = 1e18; stages.encode.main()"
    result = subprocess.run([sys.executable, "-c", program], cwd=project.root, capture_output=True, text=True)
    assert "GB are free. Make room" in result.stderr


def results(project, remove=False):
    names = [
        "statistics/t1.safetensors",
        "prompts/t1.safetensors",
        "similarities/t1.npz",
        "gate/t1.npz",
    ]
    found = {}
    for path in (project.root / "artifacts" / name for name in names):
        content = load_file(path) if path.suffix == ".safetensors" else np.load(path)
        found |= {(path.parent.name, key): content[key] for key in content if content[key].dtype.kind == "f"}
        if remove:
            path.unlink()
    return found


def assert_same_to_rounding(found, expected):
    assert found.keys() == expected.keys()
    assert found["statistics", "images"] == expected["statistics", "images"]
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, atol=5e-3 if key[0] == "similarities" else 5e-4, err_msg=str(key))


def test_two_processes_give_the_same_results(project, empty_store):
    expected = results(project, remove=True)
    project.run("ddp", "configure", "runtime.processes=2")
    for arguments in STAGES:
        stage(project, *arguments)
    assert_same_to_rounding(results(project), expected)


def test_a_rival_resumes_and_runs_in_two_processes_to_the_same_state(project):
    def learn():
        log = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr
        state = load_file(project.root / "artifacts/learned/t1/dualprompt/state.safetensors")
        shutil.rmtree(project.root / ".resume")
        return log, state

    project.run("ddp", "configure", "dualprompt.enabled=true", "dualprompt.batch_size=9", "dualprompt.epochs=6")
    stage(project, "plan")
    command = [sys.executable, "-m", "stages", "learn", "t1", "t0"]
    _, whole = learn()
    assert (project.root / "dvclive/workspace/plots/metrics/dualprompt_t1.tsv").read_text().count("\n") == 1 + 6
    child = subprocess.Popen(command, cwd=project.root)
    while not list(project.root.glob(".resume/*/epoch")) and child.poll() is None:
        time.sleep(0.005)
    child.kill()
    assert child.wait() == -signal.SIGKILL
    log, resumed = learn()
    assert "Resuming dualprompt t1 after step" in log
    np.testing.assert_equal(resumed, whole)
    project.run("ddp", "configure", "runtime.processes=2")
    for name, array in learn()[1].items():
        np.testing.assert_allclose(array, whole[name], atol=5e-4)


def read_tasks(project):
    """The lines of `ddp progress` that show a task, as numbers."""
    lines = project.run("ddp", "progress").splitlines()
    return [list(map(float, line.split())) for line in lines if line.split()[0].isdigit() and "scored" not in line]


def test_the_papers_recipe_is_read_early_moved_and_repeated_in_every_way(project, table, tmp_path):
    project.run("ddp", "configure", "--recipe", "paper", "train.epochs=2", "gate.enabled=false")
    assert read_tasks(project) == []  # the similarities that lie there are another experiment's
    project.run("dvc", "repro", "infer@t1")
    (first,) = read_tasks(project)

    project.run("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    project.run("dvc", "push")
    project.run("git", "switch", "--create", "unfinished")
    project.commit()
    clone = project.clone(tmp_path / "clone")
    project.run("git", "switch", "-")
    clone.run("dvc", "pull", "--allow-missing")
    assert not clone.stages("repro", "evaluate") & {"train@t1", "infer@t1"}
    expected = pd.read_csv(clone.root / "metrics/per_task.csv")
    columns = ["task", "classes", "tau", "mAP", "CF1", "OF1", "FPR", "plain_CF1", "plain_OF1", "plain_FPR"]
    np.testing.assert_allclose([first, read_tasks(clone)[1]], expected[columns], atol=0.006)

    prompts = clone.root / "artifacts/prompts/t2.safetensors"
    whole = load_file(prompts)
    config = Config.read(clone.root / "params.yaml")
    settings = {"train.epochs": 2, "gate.enabled": False, "runtime.device": "cpu"}
    model = ddp.create(config.backbone.name, "paper", settings)
    rows = table.read_text().splitlines()[1:]
    folder = shutil.copytree(table.parent, tmp_path / "copy")
    for task in clone.json("artifacts/split.json")["tasks"].values():
        (folder / "task.csv").write_text("\n".join(["image,labels,split", *(rows[row] for row in task["train"])]))
        model.learn(folder / "task.csv", task["classes"]).save(tmp_path / "model")
        model = ddp.load(tmp_path / "model", {"runtime.device": "cpu"})
    np.testing.assert_equal(model.state.bank.arrays, whole)

    run = {"scenario": "B0-C2", "backbone": config.backbone.name, "recipe": "paper", "settings": settings}
    (tmp_path / "settings.yaml").write_text(json.dumps(run))
    clone.run(sys.executable, "-m", "benchmarks.paper", tmp_path, table)
    for side in ("positive", "negative"):  # it scores from the store, in half precision
        found, cached = (np.load(place / "t2.npz")[side] for place in (tmp_path, clone.root / "artifacts/similarities"))
        np.testing.assert_allclose(found, cached, atol=0.02)
    clone.run(sys.executable, "-m", "benchmarks.paper", tmp_path, table, "--gate")
    clone.run("ddp", "configure", "gate.enabled=true")
    clone.run("dvc", "repro", "gate")
    found, cached = (np.load(place / "gate/t2.npz")["scores"] for place in (tmp_path, clone.root / "artifacts"))
    np.testing.assert_allclose(found, cached, atol=0.02)

    prompts.unlink()
    clone.run("ddp", "configure", "runtime.processes=2")
    stage(clone, "train", "t2", "t1")
    for name, array in load_file(prompts).items():
        np.testing.assert_allclose(array, whole[name], atol=5e-4)


@pytest.mark.parametrize(("seconds", "processes"), [(0.8, 1), (None, 1), (None, 2)])
def test_an_interrupt_prints_no_traceback(project, seconds, processes):
    """While the stage is importing, and while it trains."""
    project.run("ddp", "configure", "train.epochs=500", f"runtime.processes={processes}")
    shutil.rmtree(project.root / ".resume", ignore_errors=True)
    command = [sys.executable, "-m", "stages", "train", "t1", "t0"]
    child = subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True, start_new_session=True)
    time.sleep(seconds or 0)
    while not seconds and not list(project.root.glob(".resume/*/epoch")) and child.poll() is None:
        time.sleep(0.05)
    os.killpg(child.pid, signal.SIGINT)
    assert not re.search("Traceback|error|Interrupt", child.communicate(timeout=60)[1])
    assert child.returncode != 0


def test_two_launchers_give_the_same_results(project, tmp_path):
    expected = results(project)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.run("ddp", "configure", "runtime.nodes=2", f"runtime.address=127.0.0.1:{port}")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    other = subprocess.Popen(
        [sys.executable, "-m", "stages.join", "1"], cwd=project.root, env=environment, start_new_session=True
    )
    try:
        for arguments, output in ((STAGES[2], "prompts/t1.safetensors"), (STAGES[3], "similarities/t1.npz")):
            (project.root / "artifacts" / output).unlink()
            subprocess.run(
                [sys.executable, "-m", "stages", arguments[0], *arguments[1:]],
                cwd=project.root,
                env=environment,
                timeout=180,
                check=True,
            )
    finally:
        os.killpg(other.pid, signal.SIGTERM)
        other.wait(30)
    assert_same_to_rounding(results(project), expected)


def test_real_coco_photographs(real, standin, tmp_path):
    project = Project(tmp_path)
    project.run(
        "ddp",
        "configure",
        "--data",
        real("coco_tiny") / "coco_tiny",
        "--scenario",
        "B40-C40",
        "--backbone",
        standin,
        "--recipe",
        "fast",
    )
    project.run("dvc", "repro")
    assert project.json()["gated"]["last"]["mAP"] > 25  # chance is about 8
    assert len((tmp_path / "metrics/per_class.csv").read_text().splitlines()) == 1 + 80
