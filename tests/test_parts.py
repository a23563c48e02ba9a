"""The store's parts: whatever is read from them equals what a file for each photograph gives."""

import csv
import io
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy.special import expit

import ddp
from ddp.features import catalogue, parts
from ddp.features.store import FeatureCache
from ddp.library import packing
from ddp.library.photos import Photos
from ddp.tagger import ranking, retagging
from tests import tiny
from tests.conftest import ROOT
from tests.test_cli import run

SETTINGS = {"runtime.device": "cpu", "backbone.image_size": 64}
OPTIONS = ("-S", "runtime.device=cpu")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return tiny.write_library(tmp_path_factory.mktemp("photos"), each=12)


@pytest.fixture
def index(photos, siglip_name, empty_store, monkeypatch):
    """It packs 48 photographs into parts of 20, 20 and 8, unless it is told not to."""

    def index(folder=photos, fewest=4):
        monkeypatch.setattr(packing, "FEWEST", fewest)
        monkeypatch.setattr(packing, "MOST", 20)
        return ddp.index(folder, siglip_name, SETTINGS)

    return index


def list_parts(store):
    return sorted(store.glob("*/parts/*.arrow"), key=lambda file: -file.stat().st_size)


def read_all(library):
    cache = library.extractor.caches[0]
    fresh = FeatureCache(cache.folder, cache.shape, cache.dtype)
    return [fresh.get(digest) for digest in library.digests]


def read_rows(*arguments):
    return list(csv.DictReader(io.StringIO(run(*arguments, "--format=csv", *OPTIONS).stdout)))


def test_a_store_of_single_files_is_taken_over_whole(index, empty_store):
    before = index(fewest=1000)
    values, photos = read_all(before), before.photos
    assert not list_parts(empty_store)
    after = index()
    assert (after.encoded, list(empty_store.glob("*-*/??/*.bin"))) == (0, [])
    assert [pa.ipc.open_file(file).read_all().num_rows for file in list_parts(empty_store)] == [20, 20, 8]
    np.testing.assert_array_equal(read_all(after), values)
    torch.testing.assert_close(after.photos.descriptors, photos.descriptors)
    torch.testing.assert_close(after.photos.regions, photos.regions)
    assert catalogue.list_caches()[0].images == 48


@pytest.mark.parametrize("options", [(), ("--all",), ("--threshold", 0.02), ("--single",), ("--class", "cat")])
def test_scanning_tags_as_reading_does(index, photos, siglip_name, tmp_path, monkeypatch, options):
    folder = shutil.copytree(photos, tmp_path / "photos")
    index(folder, fewest=1000)
    model = ddp.create(siglip_name, settings=SETTINGS).teach(["cat", "dog"], library=folder)
    model.teach("red", like=[folder / f"red/{number}.png" for number in range(4)], library=folder)
    model.teach("cat", unlike=folder / "blue/1.png", like=folder / "blue/2.png").set_threshold("dog", 0.2)
    model.save(tmp_path / "model")
    tiny.picture(["red"], 999).save(folder / "green/5a.png")
    (folder / "green/6a.png").write_text("broken")
    expected = pd.DataFrame(read_rows("predict", tmp_path / "model", folder, *options)).astype({"score": float})
    index(folder / "green"), index(folder / "blue")
    monkeypatch.setattr(retagging, "BLOCK", 16)
    scanned = []
    scan = retagging._scan
    monkeypatch.setattr(retagging, "_scan", lambda *own: scanned.append(len(own[2])) or scan(*own))
    found = pd.DataFrame(read_rows("predict", tmp_path / "model", folder, *options)).astype({"score": float})
    assert sum(scanned) == 25
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_search_looks_at_few_photographs_and_finds_the_best(index, photos, siglip_name, monkeypatch):
    tagger = ddp.create(siglip_name, settings=SETTINGS)
    queries = [("a cat", ()), (None, photos / "red/0.png"), ("a cat", photos / "red/0.png")]
    library = index(fewest=1000)
    exact = [tagger.match(library, *query, 3)[1] for query in queries]
    library = index()
    monkeypatch.setattr(ranking, "FEWEST_COMPARED", 16)
    monkeypatch.setattr(ranking, "COMPARED_FOR_EACH", 1)
    for query, expected in zip(queries, exact, strict=True):
        scores = tagger.match(library, *query, 3)[1]
        assert 16 <= np.isfinite(scores).sum() <= (32 if all(query) else 16)
        np.testing.assert_allclose(np.sort(scores)[-3:], np.sort(expected)[-3:], rtol=1e-3)


@pytest.mark.parametrize("damage", ["flip", "cut", "empty", "remove"])
def test_a_damaged_part_costs_its_own_photographs(index, empty_store, damage):
    library = index()
    values, expected = read_all(library), library.score(lambda photos: photos.regions)
    file = list_parts(empty_store)[0]
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    time.sleep(0.02)
    file.unlink() if damage == "remove" else file.write_bytes({"flip": content, "cut": content[:999]}.get(damage, b""))
    assert sum(own is None for own in read_all(library)) == 20
    assert index().encoded == 20
    np.testing.assert_allclose(read_all(library), values, atol=1)
    np.testing.assert_allclose(library.score(lambda photos: photos.regions), expected, atol=0.01)


def test_a_copied_store_and_a_lost_note_lose_nothing(index, empty_store, tmp_path, monkeypatch):
    index()
    shutil.copytree(empty_store, tmp_path / "copy/features")
    next((tmp_path / "copy").rglob("*.used")).unlink()
    monkeypatch.setenv("DDP_CACHE", str(tmp_path / "copy"))
    assert index().encoded == 0


@pytest.mark.parametrize("step", ["ddp.features.parts.write_bytes", "ddp.features.parts.Part.is_sound"])
def test_a_kill_while_packing_loses_nothing(index, monkeypatch, step):
    values = read_all(index(fewest=1000))

    def kill(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step, kill)
        index()
    library = index()
    assert library.encoded == 0
    np.testing.assert_array_equal(read_all(library), values)


def test_two_writers_and_a_reader_lose_nothing(index):
    library = index(fewest=1000)
    values = read_all(library)
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(index) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            np.testing.assert_array_equal(read_all(library), values)
    assert [writer.result().encoded for writer in writers] == [0, 0]
    np.testing.assert_array_equal(read_all(library), values)


def test_pruning_takes_unused_photographs_out_of_a_part(index, photos, empty_store, monkeypatch):
    whole = index()
    later = time.time() + 40 * parts.DAY
    monkeypatch.setattr(time, "time", lambda: later)
    red = index(photos / "red")
    values = read_all(red)
    for note in empty_store.rglob("*.used"):
        os.utime(note, (later, later))
    catalogue.prune()
    assert catalogue.list_caches()[0].images == 12
    assert sum(own is not None for own in read_all(whole)) == 12
    np.testing.assert_array_equal(read_all(red), values)


def test_other_general_words_than_a_parts_give_their_own_totals(index):
    library = index()
    general = torch.nn.functional.normalize(torch.randn(5, 48, generator=torch.Generator().manual_seed(0))).numpy()
    tokens = torch.cat([library.photos.summaries[:, None], library.photos.regions], 1).double().numpy()
    expected = np.exp(70 * tokens @ general.T).sum(-1)
    for start in (7, 0):
        np.testing.assert_allclose(library.score(lambda own: own.totals, start, general), expected[start:], rtol=1e-3)


def test_a_sketch_as_wide_as_the_regions_gives_their_shares(index, siglip_name):
    library = index()
    teacher = ddp.create(siglip_name, settings=SETTINGS).teacher
    vector = teacher.embed_words("a cat")
    tokens = torch.cat([library.photos.summaries[:, None], library.photos.regions], 1).double().numpy()
    odds = 70 * tokens @ vector - np.log(np.exp(70 * tokens @ teacher.vocabulary.general.T).sum(-1))
    for asked, rows, arrays in library.extractor.caches[0].parts.find(parts.split_digests(library.digests)):
        estimates = packing.estimate_shares(arrays, rows, 70 * torch.tensor(vector), with_regions=True)
        np.testing.assert_allclose(estimates, (expit(odds[:, 0] / 2) + expit(odds[:, 1:].max(1) / 2))[asked], rtol=0.08)


def test_scattered_rows_of_a_mapped_column(tmp_path):
    values = np.random.default_rng(0).integers(-127, 127, (9, 5001), np.int8)
    digests = parts.split_digests([f"{row:064x}"[::-1] for row in range(9)])
    stored = parts.Parts(tmp_path)
    stored.add({"digest": digests, "values": values}, {})
    (found,) = stored.find(digests[[0, 3, 8]])
    np.testing.assert_equal(parts.take_rows(found.arrays["values"], found.rows), values[[0, 3, 8]])


def test_a_stored_part_opens(tmp_path):
    shutil.copytree(ROOT / "tests/formats/parts", tmp_path / "parts")
    cache = FeatureCache(tmp_path, (3, 8), "i1")
    np.testing.assert_array_equal(cache.get("ab" * 32), np.arange(24, 48).reshape(3, 8))
    ((_, rows, arrays),) = cache.parts.find(parts.split_digests(["ab" * 32]))
    photos = packing.read_photos(arrays, rows)
    torch.testing.assert_close(photos.descriptors, Photos.unpack(arrays["values"][rows]).descriptors)
    torch.testing.assert_close(photos.totals, photos.sum_words(np.eye(8, dtype=np.float32)[:2]))
