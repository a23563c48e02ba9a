"""What reruns after each kind of change, and what a colleague gets. One small project, with its data inside it."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
from ruamel.yaml import YAML
from safetensors.numpy import load_file, save_file
from sklearn.metrics import average_precision_score, f1_score

import ddp
from ddp.compute.batches import Batch
from ddp.config import Config
from ddp.features import catalogue
from ddp.features.images import Pixels
from tests import tiny
from tests.conftest import ROOT
from tests.project import CHEAP, Project

pytestmark = pytest.mark.long

TABLE = "colours/labels.csv"
UP_TO_DATE = "Data and pipelines are up to date.\n"
LEARNING = {"learn@t1", "learn@t2", "methods"}
TRAINING = {"train@t1", "train@t2", "infer@t1", "infer@t2"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, dino_name):
    project = Project(tmp_path_factory.mktemp("rules"))
    tiny.write_table(project.root / "colours", seed=3)
    project.commit()  # on purpose, which `ddp configure` would not do
    options = ["--data", project.root / TABLE, "--scenario", "B0-C2", "--backbone", dino_name, "--recipe", "fast"]
    project.run("ddp", "configure", *options, "runtime.device=cpu")
    project.run("dvc", "remote", "add", "--default", "shared", tmp_path_factory.mktemp("remote"))
    project.run("dvc", "repro")
    project.commit()
    project.run("git", "tag", "start")
    return project


@pytest.fixture
def project(finished):
    yield finished
    finished.run("git", "reset", "--hard", "start")
    finished.run("git", "clean", "--force", "-d")
    finished.run("dvc", "checkout", "--force")


def follow_the_docs(project, name):
    """Add the file and the line that docs/extending.md gives."""
    page = (ROOT / "docs/extending.md").read_text()
    folder, kind = re.search(rf"/{name}\.py\) \| `(\S+)` \| `(\w+)`", page).groups()
    shutil.copy(ROOT / f"examples/{name}.py", project.root / folder)
    module = f"{folder}{name}".replace("/", ".")
    listed = project.root / "ddp/extensions.yaml"
    listed.write_text(re.sub(f"\n{kind}:.*", f"\n{kind}:\n  {name}: {module}", listed.read_text()))


def assert_appears(project, name, title):
    metrics = project.root / "metrics"
    assert project.json()[name].keys() == {"last", "avg", "forgetting", "fixed_forgetting"}
    assert f"{name}_CF1" in (metrics / "per_task.csv").read_text()
    assert f"{name}_AP" in (metrics / "per_class.csv").read_text()
    assert (metrics / "report.html").read_text().count(title) == 3


def labels_of(project):
    return np.array([list(map(int, image[2])) for image in project.json("artifacts/data/index.json")["images"]])


def test_clutter_and_comments_rerun_nothing_costly(project):
    (project.root / "ddp/base/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (project.root / "colours/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert project.run("dvc", "status", "dvc.yaml") == UP_TO_DATE
    project.edit("ddp/readers/yolo.py", "\ndef find(", "\n# A comment.\ndef find(")
    project.edit("params.yaml", "workers: auto", "workers: 0")
    assert project.stages("repro") == {"plan"}


def test_a_reader_reruns_download_alone(project):
    project.edit("ddp/readers/table.py", "has a header and no rows", "has no rows")
    assert project.stages("repro") == {"plan", "download"}


def test_the_gates_code_retrains_only_prompts_that_start_from_it(project):
    project.run("ddp", "configure", "train.start=random")
    project.run("dvc", "repro")
    before = project.json()
    project.edit("ddp/methods/gate/detectors.py", "SHRINKAGE = 3e-4", "SHRINKAGE = 3e-1")
    assert project.stages("repro") == CHEAP | {"statistics@t1", "statistics@t2", "gate"}
    assert project.json()["last"] == before["last"]
    project.run("ddp", "configure", "train.start=prototype")
    assert project.stages("repro") >= TRAINING


def test_a_new_loss(project):
    follow_the_docs(project, "focal")
    assert project.stages("repro") == {"plan"}
    losses = (project.root / "metrics/loss/t1.csv").read_text()
    assert project.stages("exp", "run", "-S", "train.loss=focal") == CHEAP | TRAINING | {"visuals"}
    assert (project.root / "metrics/loss/t1.csv").read_text() != losses
    project.run("ddp", "configure", "focal.power=0")  # which is cross-entropy
    project.run("dvc", "repro")
    found, expected = (
        np.loadtxt(text.splitlines()[1:], delimiter=",")
        for text in ((project.root / "metrics/loss/t1.csv").read_text(), losses)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert ddp.load(project.root / "artifacts/model.safetensors").config.train.loss == "focal"  # in a ddp without it


def test_a_new_rule_with_settings(project):
    follow_the_docs(project, "top")
    assert project.stages("repro") == CHEAP
    assert_appears(project, "top", "Top k")
    assert project.stages("exp", "run", "-S", "+top.k=1") == CHEAP - {"package"}
    files = [np.load(project.root / f"artifacts/similarities/{task}.npz") for task in ("t1", "t2")]
    margins = np.concatenate([file["positive"] - file["negative"] for file in files], 1)
    present = (margins == margins.max(1, keepdims=True)) & (margins > 0)
    expected = 100 * f1_score(labels_of(project)[37:], present, average="micro")
    assert project.json()["top"]["last"]["OF1"] == pytest.approx(expected, abs=1e-3)


def test_a_new_method(project, dino_backbone):
    follow_the_docs(project, "nearest")
    assert project.stages("repro") == CHEAP | LEARNING
    assert_appears(project, "nearest", "Nearest mean")
    paths, labels = sorted(project.root.glob("colours/*.png")), labels_of(project)
    summaries = dino_backbone.image(Pixels(paths, tiny.SIZE).read(Batch(range(58)))).summary.numpy()
    expected = 100 * average_precision_score(labels[37:], summaries[37:] @ summaries[:37].T @ labels[:37])
    assert project.json()["nearest"]["last"]["mAP"] == pytest.approx(expected, abs=0.5)
    project.run("dvc", "exp", "run", "-S", "+nearest.enabled=false")
    assert "nearest" not in project.json()


def test_a_new_method_that_trains_a_prompt_while_ddps_are_off(project):
    follow_the_docs(project, "late")
    project.run("ddp", "configure", "prompts.enabled=false", "gate.enabled=false", "late.epochs=20", "late.lr=0.02")
    assert "late t2: epoch 20 of 20, loss" in project.run("sh", "-c", "dvc repro 2>&1")
    assert_appears(project, "late", "Late prompt")
    assert project.json().keys() == {"split", "late"}
    assert project.json()["late"]["avg"]["mAP"] > 65  # chance is about 45
    first, second = map(load_file, sorted(project.root.glob("artifacts/learned/*/late/state.safetensors")))
    assert abs(first["prompt"] - second["prompt"]).mean() > 0.02
    assert (project.root / "metrics/loss.csv").read_text().count("Late prompt") == 40


def test_settings_are_chosen_without_the_test_labels_and_other_test_images_retrain_nothing(project):
    project.run("ddp", "configure", "data.tune_split=0.3", "heads.enabled=true")
    project.run("dvc", "repro")
    before = project.json()
    assert (before["split"], before["chosen"]["split"]) == ("test", "30% of train")
    assert before["chosen"]["thresholds"].keys() == {"plain", "gate", "heads"}
    assert ddp.load(project.root / "artifacts/model.safetensors").config.pcd.model_dump() == before["chosen"]["pcd"]
    for name in ("per_task", "per_class", "ap_matrix", "curves", "pcd_sweep"):
        splits = set(pd.read_csv(project.root / f"metrics/{name}.csv").split)
        assert splits == {"30% of train" if name == "pcd_sweep" else "test"}

    project.edit(TABLE, "red,test", "blue,val")
    project.edit(TABLE, ",test", ",val")
    log = project.run("dvc", "exp", "run", "evaluate", "-S", "data.eval_split=val")
    assert not re.search("Running stage '(train|statistics|learn)", log)
    after = project.json()
    assert (after["split"], after["chosen"]) == ("val", before["chosen"])
    assert after["last"] != before["last"]


def test_a_scenario_that_is_set_is_refused_at_once_and_the_remedy_keeps_other_values(project):
    command = ["dvc", "exp", "run", "-S", "scenario.increment=1", "-S", "pcd.tau_max=2.5"]
    refused = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert re.findall("Running stage '(.+?)'", refused.stdout) == ["plan"]
    project.run(*re.search("ddp configure .+", refused.stderr)[0].split())
    config = Config.read(project.root / "params.yaml")
    assert (len(config.scenario.tasks), config.pcd.tau_max) == (4, 2.5)


def test_a_change_to_one_method_reruns_no_other(project):
    def learned(*settings):
        log = project.run("dvc", "exp", "run", "evaluate", *(f"--set-param={setting}" for setting in settings))
        return re.findall(r"Learning with the method (\w+)", log)

    assert learned("heads.enabled=true", "analytic.enabled=true") == ["heads", "analytic"] * 2
    before = project.json()
    assert learned("heads.epochs=1") == ["heads"] * 2
    assert project.json()["analytic"] == before["analytic"]
    assert learned("heads.threshold=0.5", "analytic.enabled=false") == []
    assert "analytic" not in project.json()


@pytest.mark.parametrize("way", ["configure", "set", "compare"])
def test_an_experiment_commits_no_photograph(project, way):
    table = tiny.write_table(project.root / "my [own]", seed=3).relative_to(project.root)
    if way == "set":
        project.run("dvc", "exp", "run", "split", "-S", "data.path='my [own]'")
    else:
        project.run("ddp", "configure", "--data", table)
        (project.root / "grid.yaml").write_text("methods: [pcd]")
        project.run(*(["ddp", "compare", "grid.yaml"] if way == "compare" else ["dvc", "exp", "run", "split"]))
    assert project.run("git", "for-each-ref", "refs/exps")
    assert "my [own]" not in project.run("git", "log", "--all", "--name-only", "--format=")
    shutil.rmtree(project.root / "my [own]")


def test_other_weights_and_another_precision_are_no_cached_result(project, dino_name, tmp_path):
    weights = shutil.copytree(dino_name, tmp_path / "weights") / "model.safetensors"
    project.edit("params.yaml", dino_name, str(weights.parent))
    project.run("dvc", "repro", "encode")
    before = project.json("artifacts/backbone.json")["fingerprint"]
    save_file({name: 1.01 * array for name, array in load_file(weights).items()}, weights)
    assert project.stages("repro", "encode") >= {"backbone", "encode"}
    assert project.json("artifacts/backbone.json")["fingerprint"] != before
    project.run("git", "checkout", ".")
    assert project.stages("exp", "run", "train@t1", "-S", "runtime.precision=bf16") >= {"train@t1"}
    assert project.json("artifacts/environment/train@t1.json")["precision"] == "bf16"


def test_shared_files_are_counted_and_no_output_holds_an_absolute_path(project, tmp_path):
    folder = shutil.copytree(project.root / "colours", tmp_path / "photos")
    shutil.copy(folder / "000.png", folder / "040.png")
    project.run("ddp", "configure", "--data", folder / "labels.csv")
    assert "1 of the 21 images" in project.run("dvc", "repro")
    assert project.json()["overlap"] == 1
    assert "1 of the 21 images" in (project.root / "metrics/report.html").read_text()
    outputs = [path for name in ("artifacts", "metrics") for path in (project.root / name).rglob("*") if path.is_file()]
    assert [path for path in outputs if bytes(tmp_path.parent) in path.read_bytes()] == []


def test_a_changed_image_behind_a_table_costs_one_encoding(project):
    tiny.picture(["blue"], 12345).save(project.root / "colours/040.png")
    assert "colours" in project.run("dvc", "status", "dvc.yaml")
    before = sum(cache.images for cache in catalogue.list_caches())
    assert project.stages("repro", "encode") == {"download", "encode"}
    assert sum(cache.images for cache in catalogue.list_caches()) == before + 1


def test_a_linked_folder_is_watched(project, tmp_path):
    for index in range(20):
        folder = tmp_path / ("elsewhere", "data/red", "data/green", "data/yellow")[index % 4]
        folder.mkdir(parents=True, exist_ok=True)
        tiny.picture(["red"], index).save(folder / f"{index}.png")
    (tmp_path / "data/blue").symlink_to("../elsewhere")
    project.edit("params.yaml", TABLE, str(tmp_path / "data"))
    assert "DVC does not watch" in project.run("dvc", "repro", "download")
    project.run("ddp", "configure")
    assert "DVC does not watch" not in project.run("dvc", "repro", "download")
    (tmp_path / "elsewhere/0.png").unlink()
    assert project.stages("repro", "download") == {"download"}
    assert len(project.json("artifacts/data/index.json")["images"]) == 19


def test_an_earlier_scenarios_files_enter_no_hash(project):
    project.run("ddp", "configure", "--scenario", "B2-C1", "pcd.tau_max=5")
    project.run("dvc", "repro")
    project.run("git", "checkout", "params.yaml")
    assert project.stages("repro") <= {"plan", "evaluate"}  # the rest comes from DVC's cache
    assert not list(project.root.glob("artifacts/*/*t3*"))
    now = YAML(typ="safe").load(project.root / "dvc.lock")["stages"]
    before = YAML(typ="safe").load(project.run("git", "show", "HEAD:dvc.lock"))["stages"]
    assert [name for name in before if now[name] != before[name] and "t3" not in name] == []


def test_a_colleague_pulls_and_experiments_without_encoding(project, tmp_path, empty_store, dino_name):
    assert "WARNING" not in project.run("dvc", "checkout")
    project.run("dvc", "push")
    clone = project.clone(tmp_path / "clone", "--config", "core.autocrlf=true")
    clone.run("dvc", "pull")
    assert clone.run("dvc", "status", "dvc.yaml") == UP_TO_DATE
    assert clone.stages("exp", "run", "-S", "pcd.tau_max=2", "-S", "runtime.device=auto") == CHEAP
    assert not empty_store.exists()
    (environment,) = clone.json("metrics/environment.json")
    assert (environment["device"], environment["precision"], environment["torch"]) == ("cpu", "fp32", torch.__version__)
    assert {"train@t2", "gate"} < set(environment["stages"])
    # With an empty store, a stage that needs features encodes them, and no other stage reruns for that.
    assert clone.stages("exp", "run", "-S", "gate.blend=0.5") == CHEAP | {"gate"}


@pytest.mark.parametrize("gate", [True, False])
def test_the_tagger_learns_the_pipelines_model_from_its_features(project, tmp_path, dino_name, gate):
    project.run("dvc", "exp", "run", "package", "-S", f"gate.enabled={gate}")
    stored = sum(cache.images for cache in catalogue.list_caches())
    rows = (project.root / TABLE).read_text().splitlines()[1:]
    folder = shutil.copytree(project.root / "colours", tmp_path / "copy")
    model = ddp.create(dino_name, settings={"runtime.device": "cpu", "gate.enabled": gate})
    for task in project.json("artifacts/split.json")["tasks"].values():
        (folder / "task.csv").write_text("\n".join(["image,labels,split", *(rows[row] for row in task["train"])]))
        model.learn(folder / "task.csv", task["classes"])
    expected = ddp.load(project.root / "artifacts/model.safetensors").state
    np.testing.assert_equal(model.state.bank.arrays, expected.bank.arrays)
    np.testing.assert_equal(model.state.gate, expected.gate)
    assert (model.tasks, model.state.decision) == (expected.bank.tasks, expected.decision)
    assert sum(cache.images for cache in catalogue.list_caches()) == stored
