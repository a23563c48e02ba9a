"""The feature store, as the tagger and `ddp cache` use it."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import ddp
from ddp.backbone import layers
from ddp.data import images as decoding
from ddp.features import catalogue, fetching
from ddp.features.extractor import Extractor
from ddp.features.store import DAY, FeatureCache
from tests import tiny
from tests.test_cli import process, run

CPU = {"runtime.device": "cpu"}


@pytest.fixture(scope="module")
def saved(dino_name, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model.safetensors"
    ddp.create(dino_name, settings=CPU).learn(table).save(path)
    return path


@pytest.fixture
def photos(tmp_path, empty_store):
    (tmp_path / "photos").mkdir()
    for index in range(10):
        tiny.picture(["red"], 900 + index).save(tmp_path / "photos" / f"{index}.png")
    return tmp_path / "photos"


@pytest.fixture
def encoded(monkeypatch):
    """Gives the number of images that were encoded since it was last asked."""
    images, encode = [], Extractor._run_blocks

    def counting(self, pixels):
        images.extend(pixels)
        return encode(self, pixels)

    def count():
        number = len(images)
        images.clear()
        return number

    monkeypatch.setattr(Extractor, "_run_blocks", counting)
    return count


def scores(saved, photos, **settings):
    return ddp.load(saved, CPU | settings).predict(photos).score.to_numpy()


def entries(store):
    return sorted(store.glob("*/??/*"))


def test_only_new_content_is_encoded(saved, photos, encoded, dino_name, tmp_path):
    first = scores(saved, photos)
    assert encoded() == 10
    moved = photos.rename(tmp_path / "moved")
    shutil.copy(moved / "0.png", moved / "copy.png")
    (moved / "9.png").rename(moved / "9 renamed.png")
    weights = shutil.copytree(dino_name, tmp_path / "weights")
    assert (scores(saved, moved, **{"backbone.name": str(weights)})[:40] == first).all()
    assert encoded() == 0
    tiny.picture(["blue"], 0).save(moved / "3.png")
    changed = scores(saved, moved)[:40] != first
    assert (encoded(), changed.reshape(10, 4).any(1).nonzero()[0].tolist()) == (1, [3])


def test_learning_encodes_each_image_once_even_if_none_is_kept(dino_name, table, encoded, empty_store):
    kept = ddp.create(dino_name, settings=CPU | {"runtime.cache_gb": 0}).learn(table)
    assert (encoded(), entries(empty_store)) == (37, [])
    for expected in (37, 0):
        model = ddp.create(dino_name, settings=CPU).learn(table)
        assert encoded() == expected
        np.testing.assert_equal(model.state.bank.arrays, kept.state.bank.arrays)


def test_the_tagger_keeps_to_its_allowance(saved, photos, empty_store, caplog):
    allowance = {"runtime.cache_gb": 4.5 * 17 * 64 * 2 / 1e9}
    np.testing.assert_allclose(scores(saved, photos, **allowance), scores(saved, photos, **allowance), atol=1e-4)
    assert len(entries(empty_store)) == 4
    assert caplog.text.count("has reached runtime.cache_gb") == 2


def test_the_tagger_leaves_room_on_the_disk(saved, photos, empty_store, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1.9e9))
    assert len(scores(saved, photos)) == 40
    assert entries(empty_store) == []
    assert "less than 2 GB free" in caplog.text


def test_a_full_disk_costs_no_score_and_leaves_no_part(saved, photos, empty_store, monkeypatch, encoded):
    replace = Path.replace

    def filling(draft, path):
        if len(entries(empty_store)) <= 3:
            return replace(draft, path)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", filling)
        when_full = scores(saved, photos)
    assert (encoded(), len(entries(empty_store))) == (10, 3)
    np.testing.assert_allclose(scores(saved, photos), when_full, atol=1e-4)
    assert encoded() == 7


def test_a_store_that_cannot_be_written(saved, photos, monkeypatch, caplog):
    monkeypatch.setenv("DDP_CACHE", str(photos / "0.png"))
    assert len(scores(saved, photos)) == 40
    assert "cannot be written" in caplog.text


def test_damaged_entries_are_encoded_again(saved, photos, empty_store, encoded):
    expected = scores(saved, photos)
    cut, zeroed, *_ = entries(empty_store)
    cut.write_bytes(cut.read_bytes()[:50])
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    encoded()
    for count in (2, 0):
        np.testing.assert_allclose(scores(saved, photos), expected, atol=1e-4)
        assert encoded() == count


def test_a_kill_keeps_what_was_done(saved, photos, empty_store, encoded):
    for index in range(10, 400):
        tiny.picture(["blue"], index).save(photos / f"{index}.png")
    child = process("predict", saved, photos)
    while len(list(empty_store.glob("*/??/*.bin"))) < 10 and child.poll() is None:
        time.sleep(0.005)
    child.kill()
    child.communicate()
    done = len(list(empty_store.glob("*/??/*.bin")))
    resumed = scores(saved, photos)
    assert 0 < encoded() == 400 - done
    catalogue.clear()
    np.testing.assert_allclose(resumed, scores(saved, photos), atol=1e-4)


def test_a_reader_never_sees_half_of_what_two_writers_write(tmp_path):
    values = np.random.default_rng(0).random((200, 300)).astype(np.float16)

    def work(_):
        cache = FeatureCache(tmp_path, values.shape)
        return all(
            cache.put(f"{n % 3:064}", values) and (cache.get(f"{n % 3:064}") == values).all() for n in range(150)
        )

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, range(3)))
    assert len(list(tmp_path.glob("*/*"))) == 3


def test_other_code_gets_other_features_and_rounding_does_not(saved, photos, encoded, monkeypatch):
    def encodings_with(owner, name, value):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            scores(saved, photos)
        return encoded()

    assert encodings_with(ddp, "__version__", "1.0") == 10
    assert encodings_with(layers, "activate", lambda x, _: torch.nn.functional.gelu(x.double()).float()) == 0
    assert encodings_with(layers, "activate", lambda x, _: x * torch.sigmoid(1.702 * x)) == 10
    assert encodings_with(decoding, "as_rgb", lambda image: image.convert("RGB")) == 10
    assert encodings_with(ddp, "__version__", "2.0") == 0


def test_each_encoding_has_features_of_its_own(saved, photos, dino_name, table):
    scores(saved, photos)
    scores(saved, photos, **{"runtime.precision": "bf16"})
    ddp.create(dino_name, settings=CPU | {"backbone.image_size": 16, "prompts.visual": True}).learn(table)
    assert {cache.description.removeprefix(dino_name): cache.images for cache in catalogue.list_caches()} == {
        ", 32 pixels, final tokens, fp32": 10,
        ", 32 pixels, final tokens, bf16": 10,
        ", 16 pixels, after block 1, fp32": 37,
    }


def test_a_file_that_changes_while_it_is_read_is_not_stored(saved, photos, empty_store, monkeypatch):
    def replacing(path, shrink, least):
        tiny.picture(["blue"], 1).save(path)
        return shrink(Image.open(path))

    monkeypatch.setattr(fetching, "read_image", replacing)
    with pytest.raises(ddp.DDPError, match="has changed"):
        scores(saved, photos / "0.png")
    assert entries(empty_store) == []


def test_the_command_shows_prunes_and_clears(saved, photos, empty_store):
    assert run("cache").stdout == f"{empty_store}: 0.0 MB\n"
    scores(saved, photos)
    (empty_store / "mine.txt").touch()
    entries(empty_store)[0].with_name("left by a kill.tmp").touch()
    for path in entries(empty_store):
        os.utime(path, (time.time() - 31 * DAY,) * 2)
    scores(saved, photos / "4.png")
    assert run("cache").stdout.splitlines()[2].split()[0] == "10"
    assert run("cache", "--prune").stdout.splitlines()[2].split()[0] == "1"
    assert len(entries(empty_store)) == 1
    run("cache", "--clear")
    assert [path.name for path in empty_store.iterdir()] == ["mine.txt"]
