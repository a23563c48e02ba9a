"""Teaching by name, by example and by correction."""

import copy
import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ddp
from ddp import presets
from ddp.tagger.explain import choose_panels
from tests import tiny
from tests.conftest import ROOT
from tests.test_cli import run

CPU = {"runtime.device": "cpu"}
EXACT = CPU | {"runtime.precision": "fp32"}  # otherwise the features depend on whether the processor has VNNI


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return tiny.write_library(tmp_path_factory.mktemp("library"), each=12)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return tiny.write_library(tmp_path_factory.mktemp("unseen"), each=4, seed=1)


def some(library, colour, first=0, last=5):
    return [library / colour / f"{index}.png" for index in range(first, last)]


@pytest.fixture(scope="module")
def original(library, dino_name, tmp_path_factory):
    path = tmp_path_factory.mktemp("taught") / "model.safetensors"
    model = ddp.create(dino_name, settings=CPU)
    for colour in ("red", "green"):
        model.teach(colour, like=some(library, colour), library=library)
    model.save(path)
    return path


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copy(original, tmp_path / "model.safetensors")


@pytest.fixture
def model(saved):
    return ddp.load(saved, CPU)


def tagged(model, folder, name):
    found = model.predict(folder)
    return sorted(image.split("/")[-2] for image in found[found.present & (found["class"] == name)].image)


def finds(model, folder, name):
    """All four, and at most one of the twelve others: the tiny tower's weights are random."""
    colours = tagged(model, folder, name)
    return colours.count(name) == 4 and len(colours) <= 5


def scores(model, folder, name):
    found = model.predict(folder)
    return found[found["class"] == name].score.to_numpy()


def test_examples_make_a_class(model, unseen):
    assert model.tasks == [["red"], ["green"]]
    assert finds(model, unseen, "red")
    assert finds(model, unseen, "green")
    assert model.predict(unseen).margin.isna().all()


def test_teaching_one_class_leaves_the_others(model, library, unseen):
    before = scores(model, unseen, "red")
    model.teach("green", unlike=some(library, "yellow")).teach("blue", like=some(library, "blue"), library=unseen)
    np.testing.assert_allclose(scores(model, unseen, "red"), before, atol=1e-5)


def test_the_file_alone_is_enough_and_holds_no_path(model, saved, library, unseen, tmp_path, empty_store):
    assert library.name.encode() not in saved.read_bytes()
    first = shutil.copytree(library / "blue", tmp_path / "first")
    model.teach("blue", like=first).save(saved)
    shutil.rmtree(first)
    shutil.rmtree(empty_store)
    later = ddp.load(saved, CPU).teach("blue", unlike=some(library, "green"))
    at_once = ddp.load(saved, CPU).remove("blue").teach("blue", like=library / "blue", unlike=some(library, "green"))
    np.testing.assert_allclose(scores(later, unseen, "blue"), scores(at_once, unseen, "blue"), atol=1e-3)


def test_a_photograph_counts_once_and_its_latest_answer_holds(model, library, unseen, tmp_path):
    photo = library / "red/0.png"
    before = scores(model, unseen, "red")
    model.teach("red", like=[photo, shutil.copy(photo, tmp_path / "copy.png")], library=library)
    assert model.state.gate["images"] == 48
    assert "5 yes and 0 no" in model.describe("red")
    np.testing.assert_allclose(scores(model, unseen, "red"), before, atol=0.02)

    assert tagged(model.teach("red", unlike=photo), photo, "red") == []
    assert "4 yes and 1 no" in model.describe("red")
    assert tagged(model.teach("red", like=photo), photo, "red") == ["red"]


def test_bad_teaching_changes_nothing(model, library, dino_name, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    before = model.state
    for message, name, arguments in [
        (
            "both as an example and as a counter-example",
            "red",
            {"like": library / "red", "unlike": library / "red/0.png"},
        ),
        ("bad.jpg: not an image", "red", {"like": [library / "red", tmp_path / "bad.jpg"]}),
        ("needs a text tower.*siglip2-b", "pink", {}),
        ("needs a text tower.*siglip2-b", "red", {"describe": "a red square"}),
        ("differ only in case", "Red", {"like": library / "red"}),
        ("would have no example", "red", {"unlike": library / "red"}),
        ("no file or folder", "red", {"library": tmp_path / "typo"}),
    ]:
        with pytest.raises(ddp.DDPError, match=message):
            model.teach(name, **arguments)
    assert model.state is before
    with pytest.raises(ddp.DDPError, match="--library FOLDER, or counter-examples"):
        ddp.create(dino_name, settings=CPU).teach("red", like=library / "red")
    with pytest.raises(ddp.DDPError, match="needs the gate"):
        ddp.create(dino_name, settings=CPU | {"gate.enabled": False}).teach("red", like=library / "red")


def test_little_background_is_said(dino_name, library, caplog):
    pictures = list(map(Image.open, some(library, "red")))
    ddp.create(dino_name, settings=CPU).teach("red", like=pictures, unlike=library / "blue")
    assert "knows only 17 photographs" in caplog.text
    assert "--library" in caplog.text


def test_a_model_keeps_a_bounded_number_of_photographs(dino_name, library, unseen):
    model = ddp.create(dino_name, settings=CPU | {"teaching.examples": 16})
    for colour in ("red", "green"):
        model.teach(colour, like=library / colour, unlike=library / "blue", library=library)
    assert 12 <= len(model.state.photos) <= 16
    assert "12 yes and 12 no" in model.describe("red")
    assert tagged(model.teach("red"), unseen, "red").count("red") == 4


def test_ask_gives_unanswered_photographs_near_the_threshold(model, library):
    asked = model.ask("red", library, top=100)
    assert set(asked.image) == set(map(str, library.glob("*/*.png"))) - set(map(str, some(library, "red")))
    predicted = model.predict(list(asked.image))
    np.testing.assert_allclose(asked.score, predicted[predicted["class"] == "red"].score, atol=1e-4)
    doubt = (asked.score - 0.5).abs()
    assert doubt[:5].mean() < doubt[-5:].mean()
    with pytest.raises(ddp.DDPError, match=r"no class 'pink'\. It has: red, green"):
        model.ask("pink", library)


def test_learn_adds_to_known_classes_and_takes_ordinary_photographs(dino_name, library, unseen, tmp_path):
    for colour in ("red", "green"):
        shutil.copytree(library / colour, tmp_path / "first" / colour)
    model = ddp.create(dino_name, settings=CPU).learn(tmp_path / "first")
    margins = model.predict(unseen).margin
    shutil.copytree(library / "yellow", tmp_path / "_none")
    model.learn(tmp_path / "_none")
    assert (model.classes, model.state.gate["images"]) == (["green", "red"], 36)

    with pytest.raises(ddp.DDPError, match="--add"):
        model.learn(library / "red")
    model.learn(library, ["red", "blue"], add=True)
    assert model.tasks == [["green", "red"], ["blue"]]
    assert "12 yes and 36 no" in model.describe("red")
    assert finds(model, unseen, "red")
    found = model.predict(unseen)
    np.testing.assert_allclose(found[found["class"] != "blue"].margin, margins, atol=1e-4)
    assert model.predict(unseen, screen=True).present.equals(found.present)


def test_a_library_stands_in_for_a_first_tasks_negatives(dino_name, library, unseen):
    model = ddp.create(dino_name, settings=CPU).learn(library / "red", library=library)
    assert finds(model, unseen, "red")
    assert model.state.gate["images"] == 48


@pytest.mark.parametrize("threshold", [None, 0.9])
def test_a_yes_takes_no_tag_away(model, library, threshold):
    model.set_threshold("red", threshold)
    for _ in range(5):
        before = model.predict(library).query("`class` == 'red'").set_index("image")
        model.teach("red", like=before.score[model.ask("red", library, top=100).image].idxmax(), library=library)
        after = model.predict(library).query("`class` == 'red'").set_index("image")
        assert after.present[before.present].all()
        assert not np.allclose(after.score, before.score)


def test_a_released_model_is_taught_by_example(dino_name, library, unseen, tmp_path):
    path = shutil.copy(ROOT / "tests/formats/v1.safetensors", tmp_path / "model")
    model = ddp.load(path, CPU | {"backbone.name": dino_name})
    model.teach("yellow", like=some(library, "yellow", last=9), library=library)
    model.teach("red", unlike=some(library, "yellow")).save(path)
    model = ddp.load(path, CPU)
    assert finds(model, unseen, "yellow"), tagged(model, unseen, "yellow")
    assert finds(model, unseen, "red")
    assert model.describe("red").startswith("sums over")
    run("undo", path)
    assert path.read_bytes() == (ROOT / "tests/formats/v1.safetensors").read_bytes()


def test_rename_remove_and_undo(saved, library, unseen):
    versions = [saved.read_bytes()]
    before = scores(ddp.load(saved), unseen, "green")
    run("rename", saved, "green", "grün & <b>")
    versions.append(saved.read_bytes())
    run("remove", saved, "red")
    model = ddp.load(saved)
    assert (model.classes, len(model.state.photos)) == (["grün & <b>"], 5)
    np.testing.assert_allclose(scores(model, unseen, "grün & <b>"), before, atol=1e-5)
    versions.append(saved.read_bytes())
    run("remove", saved, "grün & <b>")
    for command in ("predict", "quality", "evaluate"):
        with pytest.raises(ddp.DDPError, match="no classes"):
            run(command, saved, unseen)
    for content in reversed(versions):
        run("undo", saved)
        assert saved.read_bytes() == content
    with pytest.raises(ddp.DDPError, match="no earlier version"):
        run("undo", saved)
    with pytest.raises(ddp.DDPError, match="already has a class 'red'"):
        run("rename", saved, "green", "red")


def test_ten_changes_are_kept_and_never_applied_to_another_model(model, saved, original):
    for number in range(12):
        model.rename(model.classes[0], str(number)).save(saved)
    for _ in range(9):
        run("undo", saved)
    assert ddp.load(saved).state.classes[0] == "2"
    latest = saved.read_bytes()
    shutil.copy(original, saved)
    with pytest.raises(ddp.DDPError, match="no earlier version"):
        run("undo", saved)
    saved.write_bytes(latest)
    run("undo", saved)
    assert ddp.load(saved).state.classes[0] == "1"
    assert not list(saved.parent.glob(".*.undo/*"))


def test_the_commands_from_teach_to_predict(dino_name, library, unseen, tmp_path):
    path = tmp_path / "model.safetensors"
    for colour in tiny.COLOURS:
        likes = [part for photo in some(library, colour) for part in ("--like", photo)]
        run("teach", path, colour, *likes, "--library", library, "--backbone", dino_name)
    assert "5 yes and 0 no" in run("info", path).stdout
    assert run("ask", path, "red", library, "--top", 3, "--format", "csv").stdout.splitlines()[0] == "image,score"

    def rows(*options):
        return list(csv.DictReader(run("predict", path, unseen, "--format", "csv", *options).stdout.splitlines()))

    everything = ddp.load(path).predict(unseen)
    reds = everything[everything["class"] == "red"]
    best = reds.sort_values("score", ascending=False).image.tolist()
    assert [row["image"] for row in rows("--class", "red")] == best[: reds.present.sum()]
    assert [row["image"] for row in rows("--class", "red", "--top", 6, "--all")] == best[:6]
    assert sorted(row["class"] for row in rows("--top", 2)) == sorted([*tiny.COLOURS] * 2)
    assert [row["class"] for row in rows("--single")] == sorted([*tiny.COLOURS] * 4)

    mislabelled = shutil.copytree(unseen, tmp_path / "mislabelled")
    (mislabelled / "red/0.png").rename(mislabelled / "blue/red.png")
    single = json.loads(run("evaluate", path, mislabelled, "--single", "--json").stdout)["single"]
    assert single["accuracy"] == 100 * 15 / 16
    assert single["confusion"]["blue"] == {"blue": 4, "green": 0, "red": 1, "yellow": 0}
    assert "Accuracy: 93.8%" in run("evaluate", path, mislabelled, "--single").stdout


def test_a_taught_class_is_explained_where_it_is(model, unseen):
    photo = unseen / "red/0.png"
    ((caption, weights),) = choose_panels(model.predictor, photo)
    red = (np.asarray(Image.open(photo))[::8, ::8] == tiny.COLOURS["red"]).all(-1)
    assert caption.startswith("red")
    assert weights[red].mean() > 1.5 * weights[~red].mean()


def mixed_model(siglip_name, library):
    model = ddp.create(siglip_name, settings=CPU | {"backbone.image_size": 64})
    model.teach("hot dog", library=library).learn(library, ["blue", "red"])
    return model.teach("red", "a photo of red", some(library, "red"), some(library, "green"), library)


def test_onnx_gives_taught_and_learned_classes_alike(siglip_name, library, tmp_path):
    import onnxruntime

    from ddp.tagger.export import export

    model = mixed_model(siglip_name, library)
    assert model.classes == ["hot dog", "blue", "red"]
    export(model.predictor, tmp_path / "model.onnx")
    pictures = [tiny.picture([colour], 7).resize((64, 64)) for colour in tiny.COLOURS]
    found, margins = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": np.stack(pictures)})
    model.save(tmp_path / "model")
    expected = ddp.load(tmp_path / "model", EXACT).predict(pictures)
    np.testing.assert_allclose(found.ravel(), expected.score, atol=0.01)
    np.testing.assert_allclose(margins.ravel(), expected.margin, atol=0.05)


@pytest.mark.parametrize(("version", "yes"), [(3, 12), (4, 13), (5, 12)])
def test_a_taught_model_of_every_format_opens_whole(version, yes, siglip_name, library):
    model = ddp.load(ROOT / f"tests/formats/v{version}-taught.safetensors", EXACT | {"backbone.name": siglip_name})
    expected = json.loads((ROOT / f"tests/formats/v{version}-taught.json").read_text())
    found = model.predict([tiny.picture([colour], 7) for colour in tiny.COLOURS])
    np.testing.assert_allclose(found.score, expected["scores"], atol=0.02)
    assert {name: model.describe(name) for name in model.classes} == expected["evidence"]
    assert f"{yes} yes and {48 - yes} no" in model.teach("red", like=library / "red").describe("red")


def test_the_gates_centre_moves_every_threshold(saved, unseen):
    strict = ddp.load(saved, CPU | {"gate.centre": 1.73}).predict(unseen)
    usual = ddp.load(saved, CPU).predict(unseen)
    odds = usual.score / (1 - usual.score) * np.exp(-12)
    pd.testing.assert_series_equal(strict.score, odds / (1 + odds), rtol=0.02)


def test_settings_chosen_later_for_its_backbone_do_not_move_a_models_thresholds(
    dino_name, library, unseen, monkeypatch
):
    before, after = (ddp.create(dino_name, settings=CPU) for _ in range(2))
    before.teach("red", like=some(library, "red"), library=library)
    monkeypatch.setitem(presets.GATES, frozenset([dino_name]), presets.choose_gate("clip-b16"))
    assert presets.choose_gate(after.config.backbone.name).centre != after.config.gate.centre
    after.teach("red", like=some(library, "red"), library=library)
    pd.testing.assert_series_equal(after.predict(unseen).score, before.predict(unseen).score)


def test_ordinary_photographs_crowd_out_no_counter_example(model, library, tmp_path, monkeypatch):
    monkeypatch.setattr("ddp.model.record.MOST_FITTED", 6)
    model.teach("red", unlike=some(library, "blue"))
    kept = set(model.state.photos)
    model.learn(shutil.copytree(library / "yellow", tmp_path / "_none"))
    assert set(model.state.photos) == kept
    assert len(model.state.records["red"].choose(False, model.state.photos)) == 5
    model.teach("red", unlike=library / "yellow/0.png")
    assert len(model.state.records["red"].choose(False, model.state.photos)) == 6


def test_an_answer_overrules_what_the_library_showed(model, library, unseen):
    assert model.state.records["red"].found is not None
    with_library = copy.copy(model)
    wrong = some(library, "red", 5, 12)
    with_library.teach("red", unlike=wrong, library=library)
    model.teach("red", unlike=wrong)
    np.testing.assert_allclose(scores(model, unseen, "red"), scores(with_library, unseen, "red"), atol=0.1)


def test_answers_hold_at_any_threshold_but_not_in_an_evaluation(model, saved, library):
    twin = shutil.copy(library / "blue/0.png", saved.with_name("twin.png"))
    with twin.open("ab") as file:  # the same pixels in another file
        file.write(b" ")
    model.teach("red", like=twin, unlike=library / "blue").save(saved)
    assert model.predict([twin, library / "blue/0.png"], threshold=0.999).present[::2].tolist() == [True, False]
    table = saved.with_name("labels.csv")
    table.write_text(f"image,labels\n{twin},red\n{library}/blue/0.png,\n")
    assert json.loads(run("evaluate", saved, table, "--json").stdout)["gated"]["classes"]["red"]["F1"] < 70
