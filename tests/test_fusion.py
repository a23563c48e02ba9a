"""Names, A+B and regions."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import expit, softmax

import ddp
from ddp.backbone.towers import Tokens
from ddp.features import fetching
from ddp.features.regions import cluster_patches
from ddp.methods.names.method import VOCABULARY
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig
from ddp.tagger.explain import choose_panels
from ddp.tagger.export import export
from tests import tiny
from tests.conftest import ROOT
from tests.project import Project
from tests.test_gate import unit

CPU = {"runtime.device": "cpu"}
PICTURES = [tiny.picture([name], 500 + index) for index, name in enumerate(tiny.COLOURS)]


def learned(name, table, **settings):
    return ddp.create(name, settings=CPU | settings).learn(table, ["blue", "green"]).learn(table)


def logits(model):
    return next(model.predictor.stream(PICTURES)).logits


@pytest.fixture(scope="module")
def pair(dino_name, siglip_name):
    return f"{dino_name}+{siglip_name}"


def test_the_names_vote_follows_its_formula(siglip, siglip_name, siglip_backbone, table):
    def sentence(text):
        ids = [tiny.WORDS.index(word) if word in tiny.WORDS else 2 for word in text.replace(".", " .").split()] + [1]
        return unit(siglip.text_model(torch.tensor([ids + [0] * (32 - len(ids))])).pooler_output[0].numpy())

    templates = ("this is a photo of {}.", "a photo of a {}.", "{}")
    classes = np.array([unit(sum(sentence(template.format(name)) for template in templates)) for name in tiny.COLOURS])
    words = np.array([sentence(templates[0].format(word)) for word in VOCABULARY.read_text().splitlines()])
    rivals = words[(words @ classes.T).max(1) < 0.93]
    train, _ = read_both_sets(table, DataConfig())

    def shares(pictures):
        tokens = siglip_backbone.image(torch.tensor(np.stack(pictures))).every.half().float().numpy()
        p = softmax(70 * tokens @ np.concatenate([classes, rivals]).T, -1)[..., :4] ** 0.5
        return (p[:, 0] + p[:, 1:].max(1)) / 2

    levels = (shares(list(map(Image.open, train.paths))) * train.labels).sum(0) / train.positives
    weights = (30 / train.positives) ** 0.75 * ((levels / 0.3) ** 2).clip(1e-3, 1)
    models = [ddp.create(siglip_name, settings=CPU | {"gate.names": weight}).learn(table) for weight in (0.5, 0)]
    expected = 12 * 0.5 * weights * (shares(PICTURES) - levels / 2)
    np.testing.assert_allclose(logits(models[0]) - logits(models[1]), expected, atol=0.02)
    assert np.ptp(expected) > 1


def test_a_pair_is_the_weighted_mean_of_its_gates(pair, dino_name, siglip_name, table, tmp_path):
    settings = {"gate.vote": 0, "names.enabled": False}
    learned(pair, table, **settings).save(tmp_path / "model")
    both = ddp.load(tmp_path / "model", CPU | {"gate.partner": 0.25})
    dino, siglip = (logits(learned(name, table, **settings)) for name in (dino_name, siglip_name))
    np.testing.assert_allclose(logits(both), 0.25 * dino + 0.75 * siglip, atol=1e-3)
    np.testing.assert_allclose(
        logits(learned(f"{siglip_name}+{dino_name}", table, **settings, **{"gate.partner": 0.25})),
        logits(both),
        atol=1e-5,
    )
    with pytest.raises(ddp.DDPError, match="was made with"):
        logits(ddp.load(tmp_path / "model", {"backbone.name": siglip_name}))


def test_a_pair_decodes_once_and_shares_the_store(pair, dino_name, table, empty_store, monkeypatch):
    decoded, read = [], fetching.read_image
    monkeypatch.setattr(fetching, "read_image", lambda path, *rest: decoded.append(path) or read(path, *rest))
    ddp.create(pair, settings=CPU).learn(table)
    ddp.create(dino_name, settings=CPU).learn(table)
    assert len(decoded) == len(set(decoded)) == 37


def test_replacing_a_class_keeps_every_part_in_step(pair, table):
    model = learned(pair, table).learn(table, ["blue"], replace=True)
    assert model.classes == ["green", "red", "yellow", "blue"]
    np.testing.assert_allclose(
        model.state.names["class.vectors"][-1], learned(pair, table).state.names["class.vectors"][0], atol=1e-5
    )
    assert model.state.gate["partner.class.positives"].tolist() == model.state.gate["class.positives"].tolist()


@pytest.mark.parametrize("settings", [{"backbone.regions": 4}, {}])
def test_they_are_for_the_fast_recipe(pair, dino_name, table, settings):
    with pytest.raises(ddp.DDPError, match="for the `fast` recipe"):
        ddp.create(dino_name if settings else pair, "paper", settings).learn(table)


def test_regions_are_k_means_from_the_farthest_points():
    patches = unit(np.random.default_rng(0).normal(size=(30, 8)))
    centres = [patches[(patches @ patches.T).sum(1).argmax()]]
    while len(centres) < 5:
        centres.append(patches[(patches @ np.array(centres).T).max(1).argmin()])
    for _ in range(4):
        nearest = (patches @ np.array(centres).T).argmax(1)
        centres = [unit(patches[nearest == index].mean(0)) for index in range(5)]
    found = cluster_patches(Tokens(torch.tensor(np.r_[patches[:1], patches], dtype=torch.float32)[None], (5, 6)), 5)[0]
    assert found.dtype == torch.int8
    np.testing.assert_allclose(unit(found.numpy().astype(float)), [patches[0], *centres], atol=0.01)


def test_regions_of_a_flat_image_stay_finite():
    assert cluster_patches(Tokens(torch.full((1, 10, 4), 0.5), (3, 3)), 4).unique().tolist() == [127]


def test_explain_and_onnx_on_a_pair_with_regions(pair, table, tmp_path, empty_store):
    import onnxruntime

    model = learned(pair, table, **{"backbone.regions": 4})
    assert {path.stat().st_size for path in empty_store.glob("*/??/*")} == {5 * 48 + 4, 5 * 64 + 4}
    assert choose_panels(model.predictor, table.parent / "000.png")[0][1].shape == (4, 4)
    export(model.predictor, tmp_path / "model.onnx")
    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["scores"], {"pixels": np.stack(PICTURES)})
    np.testing.assert_allclose(scores, expit(logits(model)), atol=5e-3)


def test_a_file_of_format_2_opens_whole(pair, table):
    model = ddp.load(ROOT / "tests/formats/v2-pair.safetensors", CPU | {"backbone.name": pair})
    expected = json.loads((ROOT / "tests/formats/v2-pair.json").read_text())
    np.testing.assert_allclose(logits(model), expected["logits"], atol=0.05)
    assert len(model.learn(table).state.names["class.vectors"]) == 4


@pytest.mark.long
def test_the_pipeline_uses_no_later_name_and_packages_what_it_measured(pair, table, tmp_path):
    project = Project(tmp_path)
    project.run(
        "ddp",
        "configure",
        "--data",
        table,
        "--scenario",
        "B0-C2",
        "--backbone",
        pair,
        "--recipe",
        "fast",
        "backbone.regions=6",
    )
    project.run("dvc", "repro")
    summary = project.json()
    assert summary.keys() - {"split"} == {
        "last",
        "avg",
        "forgetting",
        "fixed_forgetting",
        "plain",
        "gate",
        "gated",
        "names",
    }
    found = json.loads(project.run("ddp", "evaluate", "artifacts/model.safetensors", table, "--json"))
    assert found["gated"]["last"] == pytest.approx(summary["gated"]["last"], abs=0.02)

    def scores(task):
        return np.load(tmp_path / f"artifacts/methods/names/{task}.npz")["scores"][:, :2]

    first, second = scores("t1"), scores("t2")
    for file in ("split", "data/index", "training/split", "training/index"):
        project.edit(f"artifacts/{file}.json", '"red"', '"hot dog"')
    for stage in ("learn t1 t0", "learn t2 t1", "methods"):
        project.run(sys.executable, "-m", "stages", *stage.split())
    assert (scores("t1") == first).all()
    assert (scores("t2") != second).any()
