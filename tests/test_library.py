"""Indexing and searching a photo library."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import softmax

import ddp
from ddp.features import catalogue
from ddp.features.encoder import Encoder
from ddp.fit.constants import Constants
from ddp.methods.names.method import embed_names, embed_vocabulary
from tests import tiny
from tests.test_cli import run

CPU = {"runtime.device": "cpu"}
EXACT = CPU | {"runtime.precision": "fp32"}  # otherwise the features depend on whether the processor has VNNI
LARGE = CPU | {"backbone.image_size": 64}  # 64 patches, so that there are regions to form


@pytest.fixture
def photos(tmp_path):
    return tiny.write_library(tmp_path / "photos", each=5)


@pytest.fixture
def work(monkeypatch, empty_store):
    """How many images were encoded, beside the store's probe, and how many files were read for their digest."""
    from ddp.features import fetching
    from ddp.library import indexer

    counts = {"encoded": 0, "read": 0}
    encode, digest = Encoder.finish, fetching.digest_image

    def counted_encode(self, states, *boxes):
        counts["encoded"] += len(states) * bool(self.regions)
        return encode(self, states, *boxes)

    def counted_digest(path):
        counts["read"] += 1
        return digest(path)

    monkeypatch.setattr(Encoder, "finish", counted_encode)
    monkeypatch.setattr(indexer, "digest_image", counted_digest)
    return counts


def test_a_second_run_touches_only_what_changed(photos, dino_name, work):
    before = sorted(photos.rglob("*"))
    assert ddp.index(photos, dino_name, LARGE).encoded == 20
    assert work == {"encoded": 20, "read": 20}
    assert sorted(photos.rglob("*")) == before
    assert ddp.index(photos, dino_name, LARGE).encoded == 0
    assert work == {"encoded": 20, "read": 20}

    tiny.picture(["red"], 77).save(photos / "blue/0.png")
    shutil.copy(photos / "red/1.png", photos / "copy.png")
    (photos / "green/2.png").unlink()
    library = ddp.index(photos, dino_name, LARGE)
    assert (len(library), library.encoded, work) == (19, 1, {"encoded": 21, "read": 22})
    assert catalogue.list_caches()[0].size == 21 * (33 * 64 + 4)


def test_an_interrupted_index_goes_on(photos, dino_name, work, monkeypatch):
    encode = Encoder.finish

    def interrupted(self, states, *boxes):
        if work["encoded"] >= 8:
            raise KeyboardInterrupt
        return encode(self, states, *boxes)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Encoder, "finish", interrupted)
        ddp.index(photos, dino_name, LARGE)
    assert ddp.index(photos, dino_name, LARGE).encoded == 12
    assert work == {"encoded": 20, "read": 20}


def test_every_command_uses_the_index_and_no_score_depends_on_it(photos, dino_name, work):
    ddp.index(photos, dino_name, LARGE)
    model = ddp.create(dino_name, settings=LARGE).learn(photos).teach("warm", like=photos / "red", library=photos)
    model.ask("warm", photos)
    ddp.search(photos, like=photos / "red/0.png", backbone=dino_name, settings=LARGE)
    indexed = model.predict(photos)
    assert work["encoded"] == 20
    catalogue.clear()
    pd.testing.assert_frame_equal(model.predict(photos), indexed, atol=1e-4)
    assert work["encoded"] == 40


def test_bad_files_are_reported_and_the_rest_is_indexed(photos, dino_name, caplog):
    (photos / "broken.jpg").write_text("no picture")
    result = run("index", photos, "--backbone", dino_name)
    assert result.exit_code == 1
    assert "20 indexed" in result.stderr
    assert "broken.jpg: not an image" in caplog.text
    with pytest.raises(ddp.DDPError, match="no file or folder"):
        ddp.index(photos / "typo", dino_name)
    (photos / "empty").mkdir()
    with pytest.raises(ddp.DDPError, match="no photograph that can be read"):
        ddp.index(photos / "empty", dino_name)


def test_a_full_disk_stops_the_index_with_a_remedy(photos, dino_name, empty_store, monkeypatch):
    monkeypatch.setattr("ddp.library.extractors.RESERVE", 1e18)
    with pytest.raises(ddp.DDPError, match=r"less than .* GB free.*DDP_CACHE"):
        ddp.index(photos, dino_name, CPU)


def test_search_by_example_finds_its_like(photos, dino_name):
    result = run(
        "search", photos, "--like", photos / "red/3.png", "--top", 5, "--backbone", dino_name, "--format", "jsonl"
    )
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert rows[0]["image"] == str(photos / "red/3.png")
    assert sum("/red/" in row["image"] for row in rows) >= 4
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)


def test_search_by_words_follows_its_formula(photos, siglip_name, siglip_backbone, monkeypatch):
    monkeypatch.setattr("ddp.fit.vocabulary.SYNONYM", 2)  # to the tiny tower, all words are much the same
    monkeypatch.setattr("ddp.fit.vocabulary.SAME_WORD", 2)  # not 1, which rounding lets a cosine exceed
    monkeypatch.setattr("ddp.fit.teacher.Constants", lambda: Constants(rival_weight=0))
    found = ddp.search(photos, "hot dog", top=100, backbone=siglip_name, settings=EXACT)
    own, words = embed_names(siglip_backbone, ["hot dog"]), embed_vocabulary(siglip_backbone)
    names = np.concatenate([own, words])
    tokens = siglip_backbone.image(torch.tensor(np.stack(list(map(Image.open, found.image))))).every.numpy()
    p = softmax(70 * tokens @ names.T, -1)[..., 0]
    np.testing.assert_allclose(found.score, (p[:, 0] + p[:, 1:].max(1)) / 2, rtol=0.05)
    assert len(found) == 20
    assert found.score.is_monotonic_decreasing
    assert found.score.max() > 1.5 * found.score.min()


def test_a_search_that_cannot_be_made_says_why(photos, dino_name, work):
    with pytest.raises(ddp.DDPError, match=r"needs a text tower.*Use siglip2-b"):
        ddp.search(photos, "a cat", backbone=dino_name, settings=LARGE)
    with pytest.raises(ddp.DDPError, match="Say what to search for"):
        ddp.search(photos, backbone=dino_name, settings=LARGE)
    assert work["encoded"] == 0


def test_the_best_few_by_words_are_those_of_the_whole_ranking(photos, siglip_name, monkeypatch):
    monkeypatch.setattr("ddp.library.library.LONG_BATCH", 2)
    library = ddp.index(photos, siglip_name, LARGE)
    whole = ddp.search(library, "red", top=100, backbone=siglip_name, settings=LARGE)
    few = ddp.search(library, "red", top=3, backbone=siglip_name, settings=LARGE)
    assert len(whole) == 20
    assert list(few.image) == list(whole.image[:3])
    np.testing.assert_allclose(few.score, whole.score[:3], rtol=1e-4)
