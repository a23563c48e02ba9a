"""Under default settings nothing is lost, leaked or silently wrong."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ddp
from ddp.backbone.local import hide_paths
from ddp.base.arrays import read_arrays, write_arrays
from ddp.features import listing
from ddp.features.store import locate_store
from ddp.library.pictures import order_by_novelty
from ddp.model.container import _compute_checksum
from ddp.readers import walk
from tests import tiny
from tests.conftest import ROOT
from tests.programs import tags
from tests.test_cli import run
from tests.test_sidecars import edit, written

CPU = {"runtime.device": "cpu"}


@pytest.fixture
def library(tmp_path):
    return tiny.write_library(tmp_path / "photos", each=6)


@pytest.fixture
def teach(dino_name, library):
    def teach(*colours):
        model = ddp.create(dino_name, settings=CPU)
        for colour in colours:
            model.teach(colour, like=library / colour, library=library)
        return model

    return teach


def is_tagged(model, photo, name, **options):
    return model.predict(photo, **options).set_index("class").present[name]


def test_a_new_model_saved_over_an_old_one_can_be_undone(teach, tmp_path):
    teach("red").save(path := tmp_path / "model")
    before = path.read_bytes()
    teach("blue").save(path)
    run("undo", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_an_answer_outlasts_a_rating_in_the_photograph(teach, library, tmp_path, suffix):
    photo = library / f"answered.{suffix}"
    tiny.picture(["red"], 77).save(photo)
    twin = tiny.picture(["red"], 77)
    twin.putpixel((5, 5), (0, 0, 0))
    twin.save(tmp_path / "twin.png")
    teach("red").teach("red", unlike=photo).save(tmp_path / "model")
    edit(photo, "-XMP:Rating=5")
    model = ddp.load(tmp_path / "model", CPU)
    assert not is_tagged(model, photo, "red", threshold=1e-9)
    assert is_tagged(model, tmp_path / "twin.png", "red", threshold=1e-9)
    assert str(photo) not in model.ask("red", library, top=100).image.tolist()
    model.teach("red", like=photo)
    assert is_tagged(model, photo, "red", threshold=1 - 1e-9)
    assert "7 yes and 0 no" in model.describe("red")


def test_an_answer_of_format_3_outlasts_a_rating_too(teach, library, tmp_path):
    """Such a model has an answered photograph's features, but no digest of its pixels."""
    photo = library / "red/0.png"
    teach("red").teach("red", unlike=photo).save(path := tmp_path / "model")
    arrays, header = read_arrays(path)
    del arrays["memory.pictures"], header["checksum"]
    arrays |= {f"memory.0.detector.{name}": np.zeros((), np.float32) for name in ("weight", "threshold")}
    header |= {"format": 3, "settings": ddp.load(path).config.model_dump(mode="json")}
    write_arrays(path, arrays, header | {"checksum": _compute_checksum(arrays, header)})
    edit(photo, "-XMP:Rating=5")
    assert not is_tagged(ddp.load(path, CPU), photo, "red", threshold=1e-9)


def test_a_burst_costs_one_place():
    random = np.random.default_rng(0)
    others = random.integers(-60, 60, (30, 64))
    burst = random.integers(-60, 60, 64) + random.integers(-6, 6, (500, 64))
    assert order_by_novelty(np.concatenate([others, burst]), 200) == [529, *range(29, -1, -1)]
    assert order_by_novelty(others, 10) == list(range(29, 19, -1))


@pytest.mark.parametrize("side", ["like", "unlike"])
def test_a_burst_pushes_no_example_out(dino_name, library, side, monkeypatch):
    monkeypatch.setattr("ddp.model.record.MOST_FITTED", 8)
    examples = [tiny.picture([colour], 1) for colour in ("red", "green", "blue")]
    model = ddp.create(dino_name, settings=CPU).teach("it", like=tiny.picture(["yellow"], 2), library=library)
    kept = model.teach("it", **{side: examples}).state.photos.keys()
    frame = np.asarray(tiny.picture(["red", "blue"], 3))
    burst = [Image.fromarray(frame ^ (np.random.default_rng(seed).random(frame.shape) < 0.1)) for seed in range(20)]
    assert kept < model.teach("it", **{side: burst}).state.photos.keys()


@pytest.mark.parametrize("command", ["predict", "untag"])
def test_sidecars_are_finished_when_nobody_reads_the_output(teach, library, tmp_path, command):
    teach("red", "blue").save(model := tmp_path / "model")
    run("predict", model, library, "--xmp")
    expected = written(library) if command == "predict" else set()
    if expected:
        run("untag", library)
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [model, library, "--xmp"] if expected else [library]
    subprocess.run([sys.executable, "-um", "ddp", command, *arguments], stdout=writing, stderr=writing, check=True)
    os.close(writing)
    assert written(library) == expected


def test_models_keep_each_others_tags_and_take_back_their_own(teach, library, tmp_path):
    def tag_with(*models):
        for model in models:
            run("predict", model, library, "--xmp")
        return {tag for _, tag in written(library)}

    first, second, copy, moved = (tmp_path / name for name in ("a/tagger", "b/tagger", "copy", "moved"))
    teach("red").save(first)
    teach("blue").save(second)
    shutil.copy(first, copy)
    run("teach", copy, "green", "--like", library / "green")
    assert tag_with(copy, second, first) == {"red", "blue", "green"}
    run("undo", copy)
    assert tag_with(copy) == {"red", "blue"}
    second.rename(moved)
    run("rename", moved, "blue", "navy")
    assert tag_with(moved, first) == {"red", "navy"}


def test_the_pipelines_model_is_not_taught_in_place(teach, library, tmp_path):
    (tmp_path / "artifacts").mkdir()
    teach("red").save(model := tmp_path / "artifacts/model.safetensors")
    (tmp_path / "dvc.yaml").touch()
    with pytest.raises(ddp.DDPError, match=r"next `dvc repro` would discard.* cp "):
        run("teach", model, "blue", "--like", library / "blue")
    assert run("predict", model, library).exit_code == 0


@pytest.mark.parametrize("added", [False, True])
def test_a_folder_binds_nothing_but_its_own_class(dino_name, tmp_path, added):
    folder = tiny.write_library(tmp_path / "sorted", each=9)
    places = {"red/both.png": ["red", "blue"], "Unlabeled/x.png": ["blue"], "_none/x.png": ["blue"]}
    for seed, (name, colours) in enumerate(places.items(), 900):
        (folder / name).parent.mkdir(exist_ok=True)
        tiny.picture(colours, seed).save(folder / name)
    model = ddp.create(dino_name, settings=CPU).learn(folder)
    if added:
        model.teach("green", like=folder / "red/0.png").learn(folder, add=True)
        assert is_tagged(model, folder / "red/0.png", "green", threshold=1 - 1e-9)
    assert [is_tagged(model, folder / name, "blue", threshold=1e-9) for name in places] == [True, True, False]


def test_unlabelled_photographs_alone_are_no_negatives(teach, library):
    with pytest.raises(ddp.DDPError, match="--library"):
        teach("red").learn((library / "red").rename(library / "Unlabeled"))


def test_evaluate_counts_the_photographs_that_were_learned(dino_name, table, tmp_path):
    ddp.create(dino_name, settings=CPU | {"gate.enabled": False}).learn(table).save(model := tmp_path / "model")
    assert "flatter" not in run("evaluate", model, table).output
    copy = shutil.copytree(table.parent, tmp_path / "copy")
    for number in range(3):
        shutil.copy(copy / f"00{number}.png", copy / f"04{number}.png")
    assert "3 of the 21 images" in run("evaluate", model, copy / "labels.csv").stdout
    assert json.loads(run("evaluate", model, copy / "labels.csv", "--json").stdout)["overlap"] == 3


def test_ask_gives_the_scores_of_predict(dino_name, table, library):
    model = ddp.create(dino_name, settings=CPU).learn(table)
    assert model.state.records["red"].decider == "prompts"
    questions = model.ask("red", library, top=3)
    found = model.predict(questions.image)
    np.testing.assert_allclose(questions.score, found[found["class"] == "red"].score, atol=1e-5)
    assert (questions.score - 0.5).abs().is_monotonic_increasing


def test_a_class_that_is_known_only_by_its_name_follows_it(siglip_name, library):
    def scores(model):
        return model.predict(library / "red").score

    def taught(name, **evidence):
        return ddp.create(siglip_name, settings=CPU).teach(name, library=library, **evidence)

    np.testing.assert_allclose(scores(taught("blue").rename("blue", "red", library)), scores(taught("red")), atol=1e-5)
    for evidence in ({"like": library / "blue"}, {"describe": "green"}):
        model = taught("blue", **evidence)
        np.testing.assert_array_equal(scores(model), scores(model.rename("blue", "red")))


FOREIGN = ["Photos Library.photoslibrary/originals", "a/Catalog Previews.lrdata", "#recycle", "@Recycle", "#snapshot/1"]


def test_other_programs_folders_are_skipped_unless_they_are_named(teach, library, tmp_path, caplog):
    teach("red").save(model := tmp_path / "model")
    root = tmp_path / "home"
    for name in [*FOREIGN, "app/cache", "Scans/1990", "a/kept"]:
        shutil.copytree(library / "red", root / name)
    (root / "app/.nomedia").touch()
    run("predict", model, root, "--xmp", "--exclude", "Scans/", "--exclude", "kept/[1-5].png")
    assert [path.relative_to(root).as_posix() for path in root.rglob("*.xmp")] == ["a/kept/0.png.xmp"]
    assert "Skipped 6 folders of other programs" in caplog.text and "#recycle" in caplog.text
    assert "--exclude left out 6" in caplog.text
    backbone = ddp.load(model).config.backbone.name
    assert len(ddp.index(root, backbone, exclude=["1990"])) == 6
    for name in ("#recycle", "app"):
        run("predict", model, root / name, "--xmp")
        assert tags(next((root / name).rglob("*.xmp")))[0] == ["red"]


def test_a_folder_that_cannot_be_read_is_like_such_a_file(teach, library, tmp_path, dino_name, monkeypatch):
    teach("red").save(model := tmp_path / "model")
    before = model.read_bytes()
    (library / "red/closed").mkdir()
    scan = walk._scan

    def refuse(folder):
        if folder.name == "closed":
            raise PermissionError(13, "Permission denied")
        return scan(folder)

    monkeypatch.setattr(walk, "_scan", refuse)
    for command in (["index", library, "--backbone", dino_name], ["predict", model, library]):
        result = run(*command)
        assert (result.exit_code, "; 1 unreadable" in result.stderr) == (1, True)
    assert run("untag", library).exit_code == 1
    for command in (["teach", model, "red", "--like", library / "red"], ["learn", model, library]):
        with pytest.raises(ddp.DDPError, match="closed: the folder cannot be read"):
            run(*command)
    assert model.read_bytes() == before


def test_an_edit_shows_where_files_have_no_time_of_change(tmp_path, monkeypatch):
    path = tmp_path / "photo"
    path.write_bytes(bytes(10**6))
    status = path.stat()
    monkeypatch.setattr(listing, "HAS_CHANGE_TIME", False)
    monkeypatch.setattr(Path, "stat", lambda path, **options: status)
    before = listing.read_stamp(path)
    assert listing.read_stamp(path) == before
    path.write_bytes(bytes(900_000) + b"\1" * 100_000)
    assert listing.read_stamp(path) != before


@pytest.mark.parametrize(("before", "after"), [(None, 0o700), (0o755, 0o700), (0o775, 0o700), (0o2770, 0o2770)])
def test_the_store_is_its_owners_unless_it_is_shared_on_purpose(empty_store, before, after):
    if before:
        (empty_store / "thumbnails/ab").mkdir(parents=True)
        empty_store.chmod(before)
    assert stat.S_IMODE(locate_store().stat().st_mode) == after
    assert not list(empty_store.iterdir())


@pytest.mark.parametrize("in_home", [False, True])
def test_a_model_holds_no_absolute_path_and_still_finds_its_weights(dino_name, table, tmp_path, monkeypatch, in_home):
    home = tmp_path / "anna"
    monkeypatch.setenv("HOME", str(home if in_home else tmp_path / "nobody"))
    weights = shutil.copytree(dino_name, home / "weights")
    data = shutil.copytree(table.parent, home / "data") / "labels.csv"
    path = (tmp_path if in_home else home) / "model"
    ddp.create(str(weights), settings=CPU).learn(data).save(path)
    assert b"anna" not in path.read_bytes() and os.fsencode(tmp_path) not in path.read_bytes()
    (tmp_path / "far/away").mkdir(parents=True)
    for place in (path, shutil.copy(path, tmp_path / "far/away")):
        assert ddp.load(place, CPU).backbone.spec.name == str(weights)


def test_a_far_way_to_the_weights_is_not_spelled_out():
    header = {"backbone": {"name": "/srv/anna/clip"}, "settings": {"backbone": {}, "data": {"path": "/srv/anna/pets"}}}
    header["settings"]["backbone"]["name"] = "local-dir:/srv/anna/clip"
    hidden = hide_paths(header, Path("/media/stick/model"))
    assert hidden["settings"]["backbone"]["name"] == "local-dir:./clip"
    assert "anna" not in json.dumps(hidden)


def test_a_model_of_the_last_release_has_an_identity_that_lasts(dino_name, tmp_path):
    path = shutil.copy(ROOT / "tests/formats/v3-taught.safetensors", tmp_path)
    model = ddp.load(path, CPU)
    identity = model.state.identity
    model.remove(model.classes[0]).save(path)
    assert ddp.load(path).state.identity == identity != ""
