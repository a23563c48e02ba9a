"""The Python API, and the model file."""

import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import softmax

import ddp
from benchmarks import literal
from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.scratch import scratch_folder
from ddp.figures.activation import overlay
from ddp.model.upgrade import FORMAT
from ddp.tagger.explain import choose_panels
from tests import tiny
from tests.conftest import ROOT

CPU = {"runtime.device": "cpu"}
PAPER = CPU | {"train.epochs": 1}


@pytest.fixture(scope="module")
def saved(dino_name, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    ddp.create(dino_name, settings=CPU).learn(table, ["blue", "green", "red"]).save(path)
    return path


@pytest.fixture
def model(saved):
    return ddp.load(saved, CPU)


@pytest.fixture
def pictures():
    return [tiny.picture([name], 500 + index) for index, name in enumerate([*tiny.COLOURS] * 3)]


def margins(model, pictures, classes):
    return model.predict(pictures).pivot(index="image", columns="class", values="margin")[classes].to_numpy()


def folder_of(path, name, colour, count=20):
    (path / name).mkdir(parents=True)
    for index in range(count):
        tiny.picture([colour], index).save(path / name / f"{index}.png")
    return path


def test_a_class_from_positives_alone_leaves_old_margins(model, pictures, tmp_path):
    before = margins(model, pictures, old := model.classes)
    model.learn(folder_of(tmp_path, "yellow", "yellow") / "yellow")
    assert model.tasks == [old, ["yellow"]]
    np.testing.assert_allclose(margins(model, pictures, old), before, atol=1e-4)
    found = model.predict(pictures)
    assert list(found.columns) == ["image", "class", "margin", "score", "present"]
    assert found[found.present]["class"].tolist() == [*tiny.COLOURS] * 3


def test_a_first_task_needs_negatives(dino_name, tmp_path):
    with pytest.raises(ddp.DDPError, match=r"No image is a negative for 'red'.*Add photographs of other things"):
        ddp.create(dino_name).learn(folder_of(tmp_path, "red", "red"))
    assert ddp.create(dino_name).learn(folder_of(tmp_path, "_none", "blue")).classes == ["red"]


def test_known_classes_are_ignored_unless_replaced(model, table, pictures, tmp_path, caplog):
    before = margins(model, pictures, ["blue", "green", "red"])
    assert model.learn(table).tasks == [["blue", "green", "red"], ["yellow"]]
    assert "Ignoring the labels of 'blue', 'green', 'red'" in caplog.text
    with pytest.raises(ddp.DDPError, match="--replace"):
        model.learn(table)
    model.learn(folder_of(tmp_path, "green", "red"), replace=True)
    assert model.tasks == [["blue", "red"], ["yellow"], ["green"]]
    np.testing.assert_allclose(margins(model, pictures, ["blue", "red"]), before[:, [0, 2]], atol=1e-4)
    assert model.predict(pictures[2]).set_index("class").present.to_dict() == {
        "blue": False,
        "red": True,
        "yellow": False,
        "green": True,
    }


def test_bad_lessons_change_nothing(model, table, tmp_path):
    with pytest.raises(ddp.DDPError, match="'red' and 'Red' differ only in case"):
        model.learn(folder_of(tmp_path / "a", "Red", "red"))
    with pytest.raises(ddp.DDPError, match="positive for 'empty'"):
        model.learn(folder_of(folder_of(tmp_path / "b", "new", "red"), "empty", "red", count=0))
    (folder_of(tmp_path / "c", "new", "red") / "new" / "7.png").write_bytes(b"")
    with pytest.raises(ddp.DDPError, match=r"7\.png: the file is empty"):
        model.learn(tmp_path / "c")
    with pytest.raises(ddp.DDPError, match=r"made with prompts\.visual=False"):
        model.learn(table, settings={"prompts.visual": True})
    with pytest.raises(ddp.DDPError, match="names 'pink', which the data lacks"):
        model.learn(table, ["pink"])
    assert model.tasks == [["blue", "green", "red"]]


def test_text_prompts_and_class_vectors_do_not_mix(clip_name, table):
    model = ddp.create(clip_name, settings=CPU).learn(table, ["blue", "red"])
    with pytest.raises(ddp.DDPError, match=r"Keep its train\.start=prototype"):
        model.learn(table, settings={"train.start": "random"})


def test_paths_and_images_agree(model, table):
    path = table.parent / "000.png"
    pd.testing.assert_frame_equal(model.predict(path), model.predict([Image.open(path)]), atol=1e-3)
    assert len(model.predict(table.parent)) == 58 * 3
    assert model.predict([]).empty
    assert model.predict(path, threshold=1e-9).present.all()


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_screening_changes_no_decision(clip_name, table, pictures, recipe):
    model = ddp.create(clip_name, recipe, PAPER).learn(table)
    exact, screened = model.predict(pictures), model.predict(pictures, screen=True)
    kept = screened.margin.notna()
    assert 0 < kept.mean() < 0.5
    assert screened.present.equals(exact.present)
    np.testing.assert_allclose(screened[kept][["margin", "score"]], exact[kept][["margin", "score"]], atol=1e-4)


def test_without_the_gate_it_is_plain_ddp(dino_name, table, pictures):
    model = ddp.create(dino_name, settings=CPU | {"gate.enabled": False, "pcd.tau_max": 5})
    model.learn(table, ["blue", "green"]).learn(table)
    found = model.predict(pictures)
    np.testing.assert_allclose(found.score, 1 / (1 + np.exp(-found.margin / 5)), atol=1e-6)
    assert found.present.equals(found.score > 0.8)
    assert model.state.decision["rule"] == "pcd"
    with pytest.raises(ddp.DDPError, match="needs the gate"):
        model.predict(pictures, screen=True)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("fast", {}),
        ("paper", {"prompts.blocks": "5-6"}),
        ("paper", {"prompts.blocks": "6", "prompts.sharing": "task", "gate.enabled": False}),
    ],
)
def test_onnx_gives_the_same_scores(clip_name, table, pictures, tmp_path, recipe, settings):
    import onnxruntime

    from ddp.tagger.export import export

    model = ddp.create(clip_name, recipe, PAPER | settings).learn(table, ["blue", "red"]).learn(table)
    export(model.predictor, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    for count in (1, 5):
        scores = session.run(["scores"], {"pixels": np.stack(pictures[:count])})[0]
        np.testing.assert_allclose(scores.ravel(), model.predict(pictures[:count]).score, atol=1e-3)

    cutout = Image.new("RGBA", (50, 40))
    cutout.paste((255, 0, 0, 200), (5, 5, 30, 30))
    cutout.save(tmp_path / "cutout.png")
    guide = example("ONNX").replace("holiday/001.jpg", str(tmp_path / "cutout.png"))
    exec(guide.replace("tagger.onnx", str(tmp_path / "model.onnx")), names := {})
    np.testing.assert_allclose(names["scores"][0], model.predict(tmp_path / "cutout.png").score, atol=1e-3)


def test_a_full_disk_leaves_the_old_model(saved, table, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = shutil.copy(saved, tmp_path / "model")
    model = ddp.load(path, CPU).learn(table)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(ddp.DDPError, match="No space left"):
        model.save(path)
    assert path.read_bytes() == saved.read_bytes()
    assert not list(tmp_path.glob("*.tmp"))


def test_a_stale_model_cannot_overwrite_a_newer_file(saved, table, tmp_path):
    path = shutil.copy(saved, tmp_path / "model")
    first, second = ddp.load(path, CPU), ddp.load(path, CPU)
    first.learn(table).save(path)
    first.save(path)
    with pytest.raises(ddp.DDPError, match="has changed since it was loaded"):
        second.save(path)
    assert "yellow" in ddp.load(path).classes


def test_files_that_are_refused(saved, tmp_path, pictures):
    content, path = saved.read_bytes(), tmp_path / "model"
    for damaged in (b"", content[:-9], content[:-1] + bytes([content[-1] ^ 1]), content.replace(b"blue", b"glue")):
        path.write_bytes(damaged)
        with pytest.raises(ddp.DDPError, match="is damaged"):
            ddp.load(path)
    save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(ddp.DDPError, match="not a model file"):
        ddp.load(path)
    arrays, header = read_arrays(saved)
    write_arrays(path, arrays, header | {"format": FORMAT + 1})
    with pytest.raises(ddp.DDPError, match="newer format"):
        ddp.load(path)
    tiny.write_dinov2(tmp_path / "other", seed=1)
    with pytest.raises(ddp.DDPError, match="other backbone weights"):
        ddp.load(saved, {"backbone.name": str(tmp_path / "other")}).predict(pictures)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_released_format_opens_whole(version, dino_name, table):
    folder = ROOT / "tests" / "formats"
    model = ddp.load(folder / f"v{version}.safetensors", CPU | {"backbone.name": dino_name})
    expected = json.loads((folder / f"v{version}.json").read_text())
    found = model.predict(tiny.picture(["red", "blue"], 0))
    assert model.tasks == expected["tasks"]
    np.testing.assert_allclose(found[["margin", "score"]], expected["margins_and_scores"], atol=5e-3)
    assert model.learn(table, settings={"train.epochs": 1}).classes[-1] == "yellow"


def test_statistics_are_kept_only_where_they_serve(dino_name, table):
    off = PAPER | {"gate.enabled": False, "prompts.visual": False}
    model = ddp.create(dino_name, "paper", off).learn(table, ["blue", "green"])
    assert not model.state.gate
    assert not model.learn(
        table, ["red"], settings={"train.start": "prototype"}
    ).state.gate  # it would lack two classes


def test_a_data_set_by_name(dino_name, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/drawn.yaml").write_text("classes: 6\nscenes: {train: 20, test: 5}\n")
    monkeypatch.chdir(tmp_path)
    model = ddp.create(dino_name, settings=CPU).learn("drawn")
    assert model.classes == ["arrow", "cross", "flower", "house", "ring", "star"]
    assert model.state.gate["images"] == 20


def test_explain_gives_the_literal_maps_and_predicts_scores(model, dino_backbone, tmp_path):
    (picture := tiny.picture(["green", "red"], 7)).save(tmp_path / "both.png")
    spec, found = dino_backbone.spec, model.predict(picture).set_index("class")
    image = literal.normalised(torch.tensor(np.array(picture))[None], spec.mean, spec.std)
    v = literal.image_tokens(tiny.as_open_clip(dino_backbone), image, None, range(0), "interlayer")[0].numpy()
    shown = choose_panels(model.predictor, tmp_path / "both.png")
    present = found[found.present].score.sort_values(ascending=False)
    assert [caption for caption, _ in shown] == [f"{name}  {score:.2f}" for name, score in present.items()]
    assert len(shown) == 2
    for name, (_, weights) in zip(present.index, shown, strict=True):
        t = model.state.bank.arrays["vectors"][model.classes.index(name), 0]
        np.testing.assert_allclose(weights, softmax(20 * v @ t / np.linalg.norm(t))[1:].reshape(4, 4), rtol=0.01)


def test_an_overlay_is_hottest_where_the_weight_is():
    weights = np.zeros((4, 4))
    weights[0, 3] = 1
    drawn = np.asarray(overlay(Image.new("RGB", (80, 40)), weights)).astype(int)
    redness = drawn[..., 0] - drawn[..., 2]
    assert redness[5, 70] > 40 > 0 > max(redness[35, 10], redness[5, 10], redness[35, 70])


def test_saving_through_a_link_keeps_the_link_and_the_permissions(saved, table, tmp_path):
    target, link = shutil.copy(saved, tmp_path / "model"), tmp_path / "link"
    target.chmod(0o640)
    link.symlink_to("model")
    leftover, other = tmp_path / ".model.123.tmp", tmp_path / ".model.mine.tmp"
    leftover.touch()
    other.touch()
    ddp.load(link, CPU).learn(table).save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777, leftover.exists(), other.exists()) == (
        True,
        0o640,
        False,
        True,
    )
    assert "yellow" in ddp.load(target).classes


def test_a_dangling_link_and_a_protected_file_are_refused(model, tmp_path):
    (tmp_path / "link").symlink_to("gone")
    with pytest.raises(ddp.DDPError, match="a link to gone, which is not there"):
        model.save(tmp_path / "link")
    (tmp_path / "kept").write_text("mine")
    (tmp_path / "kept").chmod(0o444)
    with pytest.raises(ddp.DDPError, match="write-protected"):
        model.save(tmp_path / "kept")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "link"]
    assert (tmp_path / "kept").read_text() == "mine"


def test_a_killed_runs_scratch_folder_is_cleared_and_a_live_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch_folder() as live:
        abandoned = shutil.copytree(live, tmp_path / "ddp-scratch-killed")
        for folder in (live, abandoned):
            os.utime(folder / ".lock", (0, 0))
        with scratch_folder():
            assert (live.exists(), abandoned.exists()) == (True, False)


def example(heading):
    return (ROOT / "docs/tagger.md").read_text().split(f"## {heading}\n")[1].split("```python\n")[1].split("```")[0]


def test_the_guides_python_runs_where_processes_are_spawned(siglip_name, tmp_path):
    folder_of(folder_of(tmp_path / "pets", "cat", "red", 2), "dog", "blue", 2)
    tiny.write_library(tmp_path / "Pictures", each=3)
    (tmp_path / "holiday").mkdir()
    tiny.picture(["red"], 0).save(tmp_path / "holiday/001.jpg")
    # A worker process, as on a GPU, in the one pass that there is to spare.
    spawning = """import ddp, multiprocessing
from ddp.features.images import Images, replace
multiprocessing.set_start_method("spawn", force=True)
encode = Images.encode
Images.encode = lambda self, rows, runtime: encode(self, [0], replace(runtime, workers=1))
"""
    guide = example("Python").replace('"siglip2-b"', repr(siglip_name))
    for call in ('index("Pictures"', "top=5"):
        guide = guide.replace(call, f"{call}, backbone={siglip_name!r}")
    (tmp_path / "guide.py").write_text(spawning + guide)
    result = subprocess.run([sys.executable, "guide.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "holiday/001.jpg" in result.stdout, result.stderr
    model = ddp.load(tmp_path / "tagger.safetensors")
    assert model.classes == ["cat", "dog", "bicycle"] and "1 yes and 1 no" in model.describe("bicycle")
