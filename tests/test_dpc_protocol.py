"""DPC's data sets, protocols and pipeline."""

import json
from itertools import product
from pathlib import Path

import pytest

from ddp.base.errors import DDPError
from ddp.data.dataset import Labelled
from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.protocol import draw_shots, harmonic_mean, split_classes, summarise
from ddp.model.container import read_checked, write_checked
from ddp.readers.single_label import read_labelled
from ddp.tagger.dpc_classifier import Classifier
from stages.dpc import layout
from stages.dpc import split as split_stage
from tests import tiny
from tests.conftest import ROOT
from tests.project import Project
from tests.test_layouts import write


def relative(examples, root):
    return [(path.removeprefix(f"{root}/"), label) for path, label in examples]


def test_halves_shots_and_means():
    examples = [(f"{label}-{index}", label) for label in range(37) for index in range(3 if label == 0 else 20)]
    groups = split_classes(DpcConfig(), Labelled("OxfordPets", list(map(str, range(37))), examples, examples), [])[
        0
    ].groups
    assert [len(group.classes) for group in groups.values()] == [19, 18]
    assert (groups["new"].test[0], groups["new"].template) == (("19-0", 0), "a photo of a {}, a type of pet.")
    shots = draw_shots(examples, 19, 16, seed=1)
    assert len(set(shots)) == len(shots) == 3 + 18 * 16
    assert shots == draw_shots(examples, 19, 16, seed=1) != draw_shots(examples, 19, 16, seed=2)
    assert round(harmonic_mean(81.98, 68.84), 2) == 74.84
    assert summarise([{"base": 100, "new": 20}, {"base": 20, "new": 100}]) == {"base": 60, "new": 60, "h": 60}


def test_what_auto_means():
    config = DpcConfig.read(ROOT / "dpc/params.yaml")
    assert config == DpcConfig()
    assert [config.sampler(classes) for classes in (50, 24, 19, 5)] == [(4, 8), (2, 8), (2, 8), (2, 2)]
    paper = config.updated({"parallel.reading": "paper"})
    assert [config.weight("base"), paper.weight("base"), paper.weight("new")] == [1, 0.2, 0]
    assert paper.updated({"learner.name": "maple"}).weight("base") == 1
    transfer = config.updated({"protocol.name": "transfer", "protocol.targets": ["x"], "learner.name": "maple"})
    assert (transfer.learner_schedule.epochs, transfer.learner_schedule.lr, transfer.depth) == (5, 0.0035, 3)
    rates = [{}, {"learner.lr": 0.01}, {"learner.lr": 1e-5}, {"learner.lr": 1e-5, "parallel.lr": 0.01}]
    assert [config.updated(changes).parallel_schedule(5).lr for changes in rates] == [0.002, 0.002, 1e-5, 0.01]
    with pytest.raises(DDPError, match=r"needs protocol\.targets"):
        config.updated({"protocol.name": "transfer"})


def test_a_zhou_split(tmp_path):
    content = {
        "train": [["b\\1.jpg", 1, "007"], ["a/2.jpg", 0, "sea_lake"]],
        "val": [],
        "test": [["a/3.jpg", 0, "sea_lake"]],
    }
    data = read_labelled(
        write(tmp_path, {"split_zhou_EuroSAT.json": "\ufeff" + json.dumps(content), "2750/a/2.jpg": ""})
    )
    assert (data.classes, data.name) == (["sea_lake", "007"], "EuroSAT")
    assert relative(data.train, tmp_path) == [("2750/b/1.jpg", 1), ("2750/a/2.jpg", 0)]
    for test, message in (
        ([["a.jpg", 0]], "at test/0"),
        ([["a.jpg", 0, "river"]], "both 'sea_lake' and 'river'"),
        ([], "`test`"),
    ):
        with pytest.raises(DDPError, match=message):
            read_labelled(write(tmp_path, {"split_zhou_EuroSAT.json": json.dumps(content | {"test": test})}))


def test_aircraft(tmp_path):
    files = {
        "variants.txt": "Cessna 172\r\n707-320\r\n",
        "images_variant_train.txt": "01 707-320\n",
        "images_variant_test.txt": "02 Cessna 172\n",
    }
    data = read_labelled(write(tmp_path, files))
    assert relative(data.train + data.test, tmp_path) == [("images/01.jpg", 1), ("images/02.jpg", 0)]


@pytest.mark.parametrize(
    ("images", "classes", "test"),
    [
        (["images/train/n2/a.JPEG", "images/train/n1/b.JPEG", "images/val/n2/c.JPEG"], ["tench", "great white"], 1),
        (["imagenetv2-matched-frequency-format-val/1/c.jpeg"], ["great white"], 0),
        (["imagenet-r/n3/c.jpg", "imagenet-r/README.txt"], ["hen"], 0),
    ],
)
def test_imagenet_and_its_variants(tmp_path, images, classes, test):
    data = read_labelled(
        write(tmp_path, dict.fromkeys(images, "") | {"classnames.txt": "n1 tench\nn2 great white\nn3 hen\n"})
    )
    assert (data.classes, [label for _, label in data.test]) == (classes, [test])


def test_multi_label_data_is_refused(table):
    with pytest.raises(DDPError, match="exactly one label"):
        read_labelled(table)


def overrides(**settings):
    return [
        part
        for key, value in settings.items()
        for part in ("-S", f"dpc/params.yaml:{key.replace('__', '.')}='{value}'")
    ]


def test_the_pipeline_on_eurosat(real, standin, tmp_path):
    root = real("eurosat") / "eurosat"
    content = json.loads((root / "split_zhou_EuroSAT.json").read_text())
    (small := tmp_path / "eurosat").mkdir()
    (small / "split_zhou_EuroSAT.json").write_text(
        json.dumps({"train": content["train"], "test": content["test"][::10]}).replace('["', f'["{root}/2750/')
    )
    project, command = Project(tmp_path / "project"), ["exp", "run", "dpc/dvc.yaml"]
    settings = overrides(data__path=small, backbone__name=standin, data__shots=4, learner__epochs=3, parallel__epochs=2)
    assert all(name.startswith("dpc/") for name in project.stages(*command, *settings))
    first = project.json("metrics/dpc.json")
    assert first["zero_shot"]["h"] > 60
    assert first["dpc"]["new"] == first["learner"]["new"]
    ran = project.stages(*command, *overrides(collaboration__base_weight=0))
    assert ran == {f"dpc/dvc.yaml:{name}" for name in ("plan", "backbones", "evaluate")}  # DVC now watches the weights
    assert project.json("metrics/dpc.json")["dpc"] == first["learner"]

    group = project.json("artifacts/dpc/data/split.json")["groups"]["new"]
    options = ["--group", "new", "--format", "jsonl", *(small / path[2:] for path, _ in group["test"])]
    rows = map(json.loads, project.run("ddp", "predict", "artifacts/dpc/model.safetensors", *options).splitlines())
    hits = [row["class"] == group["classes"][label] for row, (_, label) in zip(rows, group["test"], strict=True)]
    assert 100 * sum(hits) / len(hits) == pytest.approx(first["dpc"]["new"], abs=1e-3)


@pytest.mark.long
def test_a_transfer_with_promptkd(clip_name, tmp_path):
    project = Project(tmp_path / "project")
    for split in ("train", "test"):
        for colour in tiny.COLOURS:
            (folder := tmp_path / "colours" / split / colour).mkdir(parents=True)
            tiny.picture([colour], len(split)).save(folder / "0.png")
    settings = overrides(
        backbone__name=clip_name, teacher__name=clip_name, learner__name="promptkd", protocol__name="transfer"
    )
    settings += overrides(
        data__shots=2, teacher__epochs=2, learner__epochs=1, parallel__epochs=1, parallel__negatives="all"
    )
    project.run(
        "dvc",
        "exp",
        "run",
        "dpc/dvc.yaml",
        *settings,
        "-S",
        f"dpc/params.yaml:protocol.targets=['{tmp_path / 'colours'}']",
    )
    summary = project.json("metrics/dpc.json")
    assert summary["dpc"]["targets"] == summary["learner"]["targets"] == {"1-colours": summary["dpc"]["new"]}
    assert (project.root / "artifacts/dpc/learner/1/1.safetensors").exists()
    assert "blue, green, red, yellow" in project.run("ddp", "info", "artifacts/dpc/model.safetensors")


def test_a_model_file_of_format_1_opens(clip_name):
    path, settings = ROOT / "tests/formats/v1-dpc.safetensors", {"backbone.name": clip_name, "runtime.device": "cpu"}
    found = next(Classifier(path, "base", settings).stream([tiny.picture(["red"], 0)]))
    expected = json.loads(path.with_suffix(".json").read_text())
    assert found.classes == expected["classes"]
    assert found.margins[0].tolist() == pytest.approx(expected["margins"], abs=0.02)
    with pytest.raises(DDPError, match="--group base or 1-colours"):
        Classifier(path, None, settings)


def test_a_model_file_pins_its_image_size(clip_name, tmp_path):
    arrays, header = read_checked(ROOT / "tests/formats/v1-dpc.safetensors")
    del header["checksum"]
    header["backbone"]["image_size"] = 48
    header["settings"]["backbone"]["image_size"] = None
    write_checked(tmp_path / "model", arrays, header)
    assert Classifier(tmp_path / "model", "base", {"backbone.name": clip_name}).backbone.image.size == 48


@pytest.mark.parametrize("absolute", [False, True])
def test_image_paths_start_from_their_data_set(tmp_path, monkeypatch, absolute):
    monkeypatch.chdir(tmp_path)
    for split, colour in product(("train", "test"), ("red", "blue")):
        (folder := tmp_path / "colours" / split / colour).mkdir(parents=True)
        tiny.picture([colour], len(split)).save(folder / "0.png")
    place = tmp_path / "colours" if absolute else Path("colours")
    data = split_stage.read(str(place), 0)
    assert [path for path, _ in data.train] == ["0:train/blue/0.png", "0:train/red/0.png"]
    write(tmp_path, {"dpc/params.yaml": f"data: {{path: {place}}}"})
    assert layout.locate(data.train)[0] == (str(tmp_path / "colours/train/blue/0.png"), 0)
