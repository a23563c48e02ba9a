"""Reduced decoding and 8-bit products stay close to exact features, and no file is read more often than it must be."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import ddp
from ddp.backbone.eight_bit import EightBitBlocks
from ddp.features import catalogue, quick
from ddp.features.fetching import Fetcher
from ddp.readers.stream import LONG_BATCH, read_batches
from tests import tiny

QUICK = {"runtime.device": "cpu", "backbone.image_size": 64}  # 64 patches, so that there are regions to form
EXACT = QUICK | {"runtime.precision": "fp32"}
with_dot_products = pytest.mark.skipif(not quick.has_dot_products(), reason="this processor has no 8-bit dot products")


def states_of(tower, count=3):
    pictures = [np.asarray(tiny.picture(["red", "blue"], seed).resize((tower.size,) * 2)) for seed in range(count)]
    return tower.embed(torch.tensor(np.stack(pictures)))


def summaries(library):
    return library.photos.summaries


@pytest.fixture
def decoded(monkeypatch):
    """The name and size of each file that is decoded."""
    found = []
    prepare = ImageFile.ImageFile.load_prepare

    def noted(image):
        found.append((str(image.filename), image.size))
        prepare(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", noted)
    return found


@with_dot_products
@pytest.mark.parametrize("kind", ["clip", "dino", "siglip"])
def test_eight_bit_blocks_follow_the_exact_ones_whatever_the_batch(kind, request):
    tower = request.getfixturevalue(f"{kind}_backbone").image
    blocks = EightBitBlocks(tower.blocks, tower.length, tower.width)
    x = states_of(tower)
    exact = tower.blocks(x)
    assert 0 < (blocks(x) - exact).norm() < 0.03 * (exact - x).norm()
    assert torch.equal(blocks(x)[1:2], blocks(x[1:2]))


@with_dot_products
def test_a_huge_activation_of_one_token_leaves_the_others_their_levels(dino_name):
    tower = tiny.backbone(dino_name).image
    x = states_of(tower, 1)
    last = tower.blocks[len(tower.blocks) - 1]
    before = tower.blocks(x, stop=len(tower.blocks) - 1)
    inputs = []
    hook = last.c_fc.register_forward_pre_hook(lambda _, given: inputs.append(given[0][0]))
    last(before)
    hook.remove()
    answers = torch.full((tower.length,), -2000.0)
    answers[0] = 2000
    last.c_fc.weight[0] = torch.linalg.pinv(inputs[0]) @ answers
    last.c_proj.weight[:, 0] = 0
    exact = tower.blocks(x)[0, 1:]
    found = EightBitBlocks(tower.blocks, tower.length, tower.width)(x)[0, 1:]
    assert torch.cosine_similarity(found, exact).median() > 0.995


@with_dot_products
def test_a_backbone_that_eight_bits_would_spoil_runs_exactly(dino_name, monkeypatch, caplog):
    assert isinstance(quick.choose_blocks(tiny.backbone(dino_name).image), EightBitBlocks)
    monkeypatch.setattr("ddp.backbone.eight_bit.LEVELS", 1)
    tower = tiny.backbone(dino_name).image
    with caplog.at_level(logging.INFO, "ddp"):
        assert quick.choose_blocks(tower) is tower.blocks
    assert "runs in fp32" in caplog.text


def test_a_processor_without_dot_products_runs_exactly(dino_name, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_vnni": False})
    tower = tiny.backbone(dino_name).image
    assert quick.choose_blocks(tower) is tower.blocks


def test_onnx_runtime_is_told_to_report_nothing():
    code = "import ddp, os; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in os.sys.modules)"
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["1", "False"]


def test_a_large_jpeg_is_decoded_small_and_upright_unless_fp32_is_asked_for(dino_name, tmp_path, empty_store, decoded):
    upright = tiny.picture(["red", "green"], 3).resize((1600, 1200))
    upright.save(tmp_path / "upright.jpg", quality=95)
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.jpg", quality=95, exif=exif)
    paths = [tmp_path / "upright.jpg", tmp_path / "sideways.jpg"]

    def sizes():
        return [size for name, size in decoded if name == str(paths[0])]

    fast = summaries(ddp.index(paths, dino_name, QUICK))
    assert sizes() == [(200, 150)]
    exact = summaries(ddp.index(paths, dino_name, EXACT))
    assert sizes() == [(200, 150), (1600, 1200)]
    assert (fast @ exact[0]).min() > 0.995
    assert sorted(cache.description.endswith("quick") for cache in catalogue.list_caches()) == [False, True]


def test_a_model_of_all_patches_gets_exact_features(dino_name, table, tmp_path):
    ddp.create(dino_name, settings=QUICK | {"backbone.regions": None}).learn(table).save(tmp_path / "model")
    large = tmp_path / "large.jpg"
    tiny.picture(["red"], 0).resize((1600, 1200)).save(large)
    usual, exact = (ddp.load(tmp_path / "model", own | {"runtime.cache_gb": 0}) for own in (QUICK, EXACT))
    assert usual.predict(large).equals(exact.predict(large))


def test_a_model_without_the_setting_stays_exact_in_its_index_too(dino_name, table, tmp_path):
    ddp.create(dino_name, settings=QUICK | {"teaching.quick": False}).learn(table).save(tmp_path / "model")
    model = ddp.load(tmp_path / "model", QUICK)
    exact = ddp.index(table.parent, dino_name, EXACT)
    assert model.open_library(exact) is exact
    assert model.predict(table.parent).equals(ddp.load(tmp_path / "model", EXACT).predict(table.parent))
    assert ddp.load(tmp_path / "model", QUICK | {"teaching.quick": True}).predictor.extractor.quick


def test_learn_decodes_each_image_once(dino_name, table, empty_store, decoded):
    ddp.create(dino_name, settings=QUICK).learn(table)
    names = [name for name, _ in decoded if name.startswith(str(table.parent))]
    assert len(names) == len(set(names)) > 20


@pytest.mark.parametrize("also_text", [False, True])
def test_learn_names_all_bad_images_together(dino_name, tmp_path, also_text):
    photos = tiny.write_library(tmp_path / "photos", each=5)
    cut = [photos / "blue/0.png", photos / "yellow/4.png"]
    for path in cut:
        path.write_bytes(path.read_bytes()[:-200])
    if also_text:
        (photos / "red/0.png").write_text("no picture")
    with pytest.raises(ddp.DDPError, match=f"{2 + also_text} of 20 images cannot be used") as raised:
        ddp.create(dino_name, settings=QUICK).learn(photos)
    assert all(str(path) in str(raised.value) for path in cut)


def test_retagging_reads_only_the_photographs_that_changed(dino_name, tmp_path, empty_store, monkeypatch):
    photos = tiny.write_library(tmp_path / "photos", each=5)
    model = ddp.create(dino_name, settings=QUICK).learn(photos)
    before = model.predict(photos / "red")
    ddp.index(photos, dino_name, QUICK)
    tiny.picture(["blue"], 77).save(photos / "red/0.png")
    read = set()
    fetch = Fetcher.fetch
    monkeypatch.setattr(Fetcher, "fetch", lambda self, path, digest: read.add(path) or fetch(self, path, digest))
    after = model.predict(photos / "red")
    assert read == {photos / "red/0.png"}
    assert list(after.image) == list(before.image)
    changed = after.image == str(photos / "red/0.png")
    np.testing.assert_allclose(after.score[~changed], before.score[~changed], atol=1e-5)
    assert after[changed].set_index("class").score.idxmax() == "blue"


@pytest.mark.parametrize("ahead", [False, True])
def test_batches_keep_their_order_and_bound_the_work_of_threads(tmp_path, ahead):
    paths = [tmp_path / str(number) for number in range(300)]
    slow = {*range(0, 40, 2), 299}

    def read(path):
        if path.name == "4":
            raise ddp.DDPError("unreadable")
        return int(path.name)

    def at_hand(path):
        return None if int(path.name) in slow else int(path.name)

    errors = []
    batches = [numbers for _, numbers in read_batches(paths, read, 8, errors.append, at_hand, ahead)]
    assert [number for batch in batches for number in batch] == [*range(4), *range(5, 300)]
    assert len(errors) == 1
    assert max(len(slow.intersection(batch)) for batch in batches) == 8
    assert max(map(len, batches)) == LONG_BATCH
