"""Tiles, and `--detail`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import expit

import ddp
from ddp.backbone.towers import Tokens
from ddp.features.extractor import Extractor
from ddp.features.tiles import cut_views, merge_views, place_tiles
from ddp.methods.prompts.inference import encode_patches
from ddp.tagger.export import export
from tests import tiny
from tests.project import Project
from tests.test_cli import run
from tests.test_gate import unit

SIZE = 64
USUAL = {"runtime.device": "cpu", "backbone.image_size": SIZE}
DETAIL = USUAL | {"backbone.tiles": True}
OPTIONS = [f"--set={key}={value}" for key, value in USUAL.items()]
SHAPES = [(200, 150), (60, 45), (500, 100), (100, 500)]


def enlarge(folder):
    for number, path in enumerate(sorted(folder.rglob("*.png"))):
        Image.open(path).resize(SHAPES[number % len(SHAPES)]).save(path)
    return folder


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return enlarge(tiny.write_library(tmp_path_factory.mktemp("photos"), each=8))


@pytest.mark.parametrize(
    ("shape", "rows", "columns"), [((640, 480), 2, 2), ((1920, 1080), 2, 2), ((3000, 600), 1, 4), ((500, 1500), 4, 1)]
)
def test_tiles_follow_the_shape_and_cover_the_photograph(shape, rows, columns):
    boxes = place_tiles(*shape, 224, 4)
    for count, (starts, ends) in ((columns, boxes.T[0::2]), (rows, boxes.T[1::2])):
        starts, ends = np.unique(starts), np.unique(ends)
        assert (len(starts), starts[0], ends[-1]) == (count, 0, 1)
        assert (starts[1:] < ends[:-1]).all()


def test_each_view_shows_its_box():
    x, y = np.meshgrid(np.linspace(0, 255, 900), np.linspace(0, 255, 700))
    pixels, boxes = cut_views(Image.fromarray(np.dstack([x, y, x]).astype(np.uint8)), SIZE, 4)
    corners = np.concatenate([pixels[:, 0, 0, :2], pixels[:, -1, -1, :2]], 1) / 255
    np.testing.assert_allclose(corners, [[0, 0, 1, 1], *boxes], atol=0.02)


def test_a_cell_is_the_mean_of_all_that_the_views_see_there():
    tokens = unit(np.random.default_rng(0).normal(size=(5, 10, 6))).astype(np.float32)
    boxes = place_tiles(400, 300, 1, 4)
    painted = np.zeros((60, 60, 6))
    for (left, top, right, bottom), view in zip(
        (60 * np.r_[[[0, 0, 1, 1]], boxes]).round().astype(int), tokens, strict=True
    ):
        painted[top:bottom, left:right] += (
            view[1:].reshape(3, 3, 6).repeat((right - left) // 3, 1).repeat((bottom - top) // 3, 0)
        )
    merged = merge_views(Tokens(torch.tensor(tokens)[None], (3, 3)), torch.tensor(boxes)[None])
    np.testing.assert_allclose(
        merged.patches[0], unit(painted.reshape(6, 10, 6, 10, 6).sum((1, 3))).reshape(36, 6), atol=1e-5
    )
    np.testing.assert_allclose(merged.summary[0], unit(tokens[0, 0] + tokens[1:, 0].mean(0)), atol=1e-6)


def test_a_small_photograph_costs_one_view_and_keeps_its_features(photos, dino_name, empty_store, monkeypatch):
    views = []
    run_blocks = Extractor._run_blocks
    monkeypatch.setattr(Extractor, "_run_blocks", lambda own, pixels: views.extend(pixels) or run_blocks(own, pixels))
    library = ddp.index(photos, dino_name, DETAIL)
    is_small = np.array([Image.open(path).size == SHAPES[1] for path in library.paths])
    assert len(views) == is_small.sum() + 5 * (~is_small).sum() == 8 + 5 * 24
    usual, detailed = ddp.index(photos, dino_name, USUAL).photos.pack(), library.photos.pack()
    assert detailed[0].nbytes <= 2 * usual[0].nbytes
    np.testing.assert_allclose(detailed[is_small], np.concatenate([usual, usual[:, 1:]], 1)[is_small], atol=1)
    assert "with tiles" in run("cache").stdout


def test_a_model_remembers_how_it_sees(photos, siglip_name, tmp_path, empty_store):
    model, options = tmp_path / "model", ["--backbone", siglip_name, *OPTIONS]
    assert "32 of them newly encoded" in run("index", photos, "--detail", *options).stderr
    stored = set(empty_store.glob("*-*/??/*"))
    run("teach", model, "red", "--like", photos / "red", "--library", photos, "--detail", *options)
    run("teach", model, "blue", "--like", photos / "blue", "--library", photos)
    found = run("search", photos, "--like", photos / "red/0.png", "--detail", "--format=csv", *options).stdout
    assert pd.read_csv(io.StringIO(found)).image[0].endswith("red/0.png")
    tags = pd.read_csv(io.StringIO(run("predict", model, photos, "--format=csv").stdout))
    assert set(tags.image[tags["class"] == "red"]) >= set(map(str, photos.glob("red/*")))
    assert set(empty_store.glob("*-*/??/*")) == stored
    assert "tiles" in run("info", model).stdout


def test_detail_cannot_come_later_nor_go_with_visual_prompts(photos, dino_name, tmp_path):
    ddp.create(dino_name, settings=USUAL).learn(photos).save(tmp_path / "model")
    with pytest.raises(ddp.DDPError, match="needs a new model file"):
        run("teach", tmp_path / "model", "red", "--like", photos / "red", "--detail")
    with pytest.raises(ddp.DDPError, match=r"backbone\.tiles is for the `fast` recipe"):
        ddp.create(dino_name, "paper", DETAIL).learn(photos)


@pytest.mark.parametrize("shape", [(300, 240), (600, 120)])
def test_a_small_thing_changes_the_map_where_it_lies(photos, dino_name, tmp_path, shape):
    model = ddp.create(dino_name, settings=DETAIL).teach("red", like=photos / "red", library=photos)
    picture = Image.new("RGB", (10, 10), "blue")
    cells = []
    for colour in ("blue", "red"):
        picture.paste(colour, (8, 1, 9, 3))
        picture.resize(shape, Image.Resampling.NEAREST).save(tmp_path / "spot.png")
        cells.append(encode_patches(model.predictor.encoder, tmp_path / "spot.png", model.runtime).tokens.patches)
    row, column = (np.array(divmod(int((cells[0] - cells[1]).norm(dim=-1).argmax()), 16)) + 0.5) / 16
    assert 0.1 < row < 0.3 and 0.8 < column < 0.9
    assert model.map_class("red", tmp_path / "spot.png").shape == (16, 16)


def test_onnx_takes_the_views_and_their_boxes(photos, dino_name, tmp_path):
    import onnxruntime

    model = ddp.create(dino_name, settings=DETAIL | {"backbone.regions": 4, "teaching.quick": False}).learn(photos)
    export(model.predictor, tmp_path / "model.onnx")
    paths = sorted(photos.glob("red/*"))[:4]
    pixels, boxes = map(np.stack, zip(*(cut_views(Image.open(path), SIZE, 4) for path in paths), strict=True))
    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["scores"], {"pixels": pixels, "boxes": boxes}
    )
    np.testing.assert_allclose(scores, expit(next(model.predictor.stream(paths)).logits), atol=5e-3)


@pytest.mark.long
def test_the_pipeline_with_tiles_packages_what_it_measured(dino_name, siglip_name, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "project").mkdir()
    table = tiny.write_table(tmp_path / "data")
    enlarge(table.parent)
    project = Project(tmp_path / "project")
    chosen = "--data", table, "--scenario", "B0-C2", "--backbone", f"{dino_name}+{siglip_name}", "--recipe", "fast"
    project.run("ddp", "configure", *chosen, "backbone.tiles=true")
    project.run("dvc", "repro")
    assert json.loads((project.root / "artifacts/features/encoding.json").read_text())["tiles"] == 4
    found = json.loads(project.run("ddp", "evaluate", "artifacts/model.safetensors", table, "--json"))
    assert found["gated"]["last"] == pytest.approx(project.json()["gated"]["last"], abs=0.02)
