import csv
import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

import ddp
from ddp.cli.main import app
from tests import tiny
from tests.conftest import ROOT

ODD = {"blue": "=1+1", "green": r"$\broken$ <b>", "red": "007"}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def process(*arguments, python=sys.executable, **options):
    return subprocess.Popen(
        [python, "-m", "ddp", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos é")
    for colour, name in ODD.items():
        (folder / name).mkdir()
        for index in range(8):
            tiny.picture([colour], index).save(folder / name / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def model(photos, dino_name, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "model.safetensors"
    assert run("learn", path, photos, "--backbone", dino_name, "train.seed=1").exit_code == 0
    return path


def test_the_three_formats(model, photos):
    image = photos / "=1+1" / "0.png"
    rows = [json.loads(line) for line in run("predict", model, image, "--all", "--format", "jsonl").stdout.splitlines()]
    assert [(row["class"], row["present"]) for row in rows] == [(ODD["green"], False), ("007", False), ("=1+1", True)]
    (row,) = csv.DictReader(run("predict", model, image, "--format", "csv").stdout.splitlines())
    assert (row["image"], row["class"], float(row["score"])) == (str(image), "'=1+1", rows[2]["score"])
    header, line = run("predict", model, image).stdout.splitlines()
    assert header.split() == list(rows[0]) == ["image", "class", "margin", "score", "present"]
    assert line.split()[-2:] == [f"{rows[2]['score']:.3f}", "yes"]
    assert (
        json.loads(run("predict", model, image, "--all", "--screen", "--format", "jsonl").stdout.splitlines()[0])[
            "margin"
        ]
        is None
    )


def test_predict_reports_bad_images_and_scores_the_rest(model, photos, tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "nothing").mkdir()
    result = run(
        "predict", model, tmp_path / "empty.jpg", photos, tmp_path / "gone.jpg", tmp_path / "nothing", "--format", "csv"
    )
    assert result.exit_code == 1
    assert len(result.stdout.splitlines()) == 1 + 24
    assert all(text in result.stderr for text in ("empty.jpg", "gone.jpg", "holds no images", "3 unreadable"))


def test_predict_reads_only_a_batch_ahead(model, photos):
    def endless():
        while True:
            read.append(1)
            yield photos / "007" / "0.png"

    read = []
    assert len(next(ddp.load(model, {"runtime.device": "cpu"}).predictor.stream(endless())).images) == len(read) == 8


def test_evaluate(model, photos):
    result = json.loads(run("evaluate", model, photos, "--json").stdout)
    assert (result["images"], result["gated"]["last"]["mAP"], result["gated"]["classes"]["007"]["F1"]) == (24, 100, 100)
    text = run("evaluate", model, photos).stdout
    assert ["007", "8", "100.0", "100.0", "100.0", "100.0"] in [line.split() for line in text.splitlines()]
    assert not any(word in text for word in ("PCD", "CF1", "OF1"))


def test_evaluate_on_positives_alone_claims_no_ranking(model, photos, caplog):
    text = run("evaluate", model, photos / "007").stdout
    assert ["007", "8", "100.0", "-", "-", "-"] in [line.split() for line in text.splitlines()]
    assert "No evaluation image is a negative for '007'" in caplog.text


def test_csv_is_utf8_on_any_console(model, photos):
    command = [sys.executable, "-m", "ddp", "predict", model, photos / "007" / "0.png", "--format", "csv"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert str(photos) in result.stdout.decode("utf-8")


def test_explain_draws_each_present_class(model, photos, tmp_path):
    run("explain", model, photos / ODD["green"] / "0.png", "-o", tmp_path / "one.png")
    run("explain", model, photos / ODD["green"] / "0.png", "-o", tmp_path / "all.png", "-S", "gate.centre=-9")
    assert Image.open(tmp_path / "all.png").width == 2 * Image.open(tmp_path / "one.png").width
    with pytest.raises(ddp.DDPError, match="would be overwritten"):
        run("export", model, "-o", model)


@pytest.mark.parametrize("command", ["--help", "info"])
def test_help_and_info_need_no_torch(model, command):
    arguments = [command, model] if command == "info" else [command]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ddp", *arguments], capture_output=True, text=True, check=True
    )
    assert ("=1+1" if command == "info" else "predict") in result.stdout
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & {"torch", "pandas", "matplotlib"}


def test_an_error_is_one_message(tmp_path):
    (tmp_path / "model").write_text("hello")
    child = process("info", tmp_path / "model")
    _, errors = child.communicate()
    assert (child.returncode, errors.count("\n"), errors.startswith("error: ")) == (1, 1, True)


def test_two_runs_on_one_file_lose_no_task(model, table, tmp_path):
    path = shutil.copy(model, tmp_path / "model")
    children = [process("learn", path, table, "--classes", name) for name in ("yellow", "red")]
    outputs = [child.communicate()[1] for child in children]
    assert [child.returncode for child in children] == [0, 0]
    assert all("37 images" in output for output in outputs)
    assert sorted(ddp.load(path).tasks[1:]) == [["red"], ["yellow"]]


def test_a_wheel_works_outside_the_checkout(model, photos, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ddp", source / "ddp")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", source], check=True
    )
    assert {path.relative_to(source) for path in source.glob("ddp/**/*.*") if path.suffix != ".pyc"} <= {
        path.relative_to(tmp_path / "site") for path in (tmp_path / "site").rglob("*")
    }
    assert "007" in process("predict", model, photos / "007" / "0.png", cwd=tmp_path / "site").communicate()[0]
