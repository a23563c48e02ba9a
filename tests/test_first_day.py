"""From a library's keywords and a few names to checked tags."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import ddp
from ddp.methods.names.method import COSINE_SCALE, SYNONYM, TEMPLATES, embed_names
from ddp.tagger.quality import Quality, Standing
from tests import tiny
from tests.programs import tags
from tests.test_cli import run
from tests.test_sidecars import edit, write

CPU = {"runtime.device": "cpu"}


@pytest.fixture
def library(tmp_path):
    return tiny.write_library(tmp_path / "photos", each=16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def some(library, colour, first=0, last=6):
    return [library / colour / f"{index}.png" for index in range(first, last)]


def read_rows(*arguments):
    return list(csv.DictReader(run(*arguments, "--format", "csv").stdout.splitlines()))


def test_keywords_become_classes_in_their_places(library, path, dino_name):
    edit(*some(library, "red")[:1], "-XMP:HierarchicalSubject=Farben|Rot", *some(library, "red")[1:])
    mixed = [photo for colour in tiny.COLOURS for photo in some(library, colour, 4, 7)]
    edit(mixed[0], "-XMP:Subject+=to print", *mixed[1:])
    edit(library / "blue/0.png", "-XMP:Subject=rare")
    for photo in some(library, "green"):
        write(photo, "ours")
    before = read_rows("adopt", path, library, "--backbone", dino_name, "--dry-run")
    assert not path.exists()
    assert read_rows("adopt", path, library, "--backbone", dino_name) == before
    assert [list(row.values())[:3] for row in before] == [
        ["to print", "12", ""],
        ["Farben|Rot", "6", "Rot"],
        ["rare", "1", ""],
    ]
    assert "cannot be seen" in before[0]["left out because"]
    assert ddp.load(path).describe("Rot") == "6 yes and 0 no; a library; written as Farben|Rot"

    run("predict", path, library, "--xmp")
    written = [photo for photo in some(library, "red", 7, 16) if photo.with_suffix(".png.xmp").exists()]
    assert len(written) >= 7
    assert tags(f"{written[0]}.xmp") == [["Farben/Rot"], ["Farben|Rot"], ["Farben", "Rot"]]
    assert read_rows("adopt", path, library, "--under", "farben") == before[1:2]

    run("rename", path, "Rot", "Karmin")
    run("predict", path, library, "--xmp")
    assert tags(f"{written[0]}.xmp")[1] == ["Farben|Karmin"]
    scores = ddp.load(path).predict(library).score
    run("teach", path, "Karmin", "--tag", "Karmin")
    assert ddp.load(path).predict(library).score.equals(scores)
    run("predict", path, library, "--xmp")
    assert tags(f"{written[0]}.xmp") == [["Karmin"]] * 3


def test_several_names_are_taught_as_each_alone_and_undone_together(library, path, siglip_name, tmp_path):
    (tmp_path / "names.txt").write_bytes("\ufeffhot dog\r\n\r\n cat \r\n".encode())
    run("teach", path, "red", "--library", library, "--backbone", siglip_name)
    one = ddp.load(path).teach("cat", library=library).teach("hot dog", library=library)
    run("teach", path, "cat", "--names", tmp_path / "names.txt", "--library", library)
    np.testing.assert_allclose(ddp.load(path).predict(library).score, one.predict(library).score, atol=1e-4)
    run("undo", path)
    assert ddp.load(path).classes == ["red"]
    for message, arguments in [
        ("go with one class", ["a", "b", "--tag", "x"]),
        ("at least one", []),
        ("empty level", ["red", "--tag", "a|"]),
    ]:
        with pytest.raises(ddp.DDPError, match=message):
            run("teach", path, *arguments)


def test_a_class_is_checked_and_its_threshold_set(library, path, dino_name):
    ddp.create(dino_name, settings=CPU).teach("red", like=some(library, "red"), library=library).save(path)
    with pytest.raises(ddp.DDPError, match="has not been checked"):
        run("threshold", path, "red", "--precision", 0.9, "--library", library)
    asked = [row["image"] for row in read_rows("ask", path, "red", library, "--check", "--top", 9)]
    assert len(set(asked) - set(map(str, some(library, "red")))) == 9
    assert json.loads(run("quality", path, library, "--format", "jsonl").stdout)["precision"] is None
    answers = [part for photo in asked for part in ("--like" if "/red/" in photo else "--not", photo)]
    run(
        "teach",
        path,
        "red",
        *answers,
        "--not",
        next(photo for photo in some(library, "blue") if str(photo) not in asked),
    )

    model = ddp.load(path)
    (quality,) = model.quality(library).itertuples()
    found = model.predict(library)
    assert (quality.tagged, quality.checked) == (found.present.sum(), 9)
    assert quality.low <= found[found.present].image.str.contains("/red/").mean() <= quality.high
    moved = model.set_threshold("red", precision=0.4, library=library).predict(library)
    assert model.quality(library).precision[0] == pytest.approx(0.4, abs=0.02)
    again = model.set_threshold("red", precision=0.4, library=library).predict(library)
    np.testing.assert_allclose(again.score, moved.score, atol=1e-4)
    free = ~found.image.isin(asked) & found.image.str.contains("/red/(?:[6-9]|1[0-9])")
    middle = found.score[free].median() + 1e-4
    run("threshold", path, "red", "--score", middle)
    assert ddp.load(path).predict(library).present[free].equals(found.score[free] > middle)
    run("threshold", path, "red", "--reset")
    assert ddp.load(path).predict(library).equals(found)


def check_a_random_class(random, count):
    is_true = random.random(3000) < random.uniform(0.02, 0.2)
    logits = random.normal(size=3000) + random.uniform(1.5, 4) * is_true - random.uniform(1.3, 2.5)
    keys = [random.bytes(16) for _ in logits]
    rows = Standing(keys, logits, np.zeros(3000, int), np.zeros(3000, bool)).draw(count)
    is_checked = np.isin(np.arange(3000), rows)
    return Standing(keys, logits, is_checked * (2 * is_true - 1), is_checked), is_true


def test_the_intervals_hold_the_true_precision():
    random = np.random.default_rng(0)
    held, widths = [], []
    for _ in range(100):
        standing, is_true = check_a_random_class(random, 30)
        quality = standing.judge()
        is_tagged = np.where(standing.is_checked, is_true, standing.logits > 0)
        held.append(quality.low <= is_true[is_tagged].mean() <= quality.high)
        widths.append(quality.high - quality.low)
    assert np.mean(held) >= 0.85
    assert max(widths) < 0.45


@pytest.mark.parametrize("precision", [0.4, 0.7])
def test_a_threshold_gives_the_precision_that_it_was_set_to(precision):
    random = np.random.default_rng(0)
    for _ in range(20):
        standing, _ = check_a_random_class(random, 9)
        shift = standing.find_threshold(precision)
        moved = replace(standing, logits=standing.logits - shift, shift=shift)
        quality = moved.judge()
        assert quality.precision == pytest.approx(precision, abs=1 / quality.tagged + 0.005)
        assert moved.find_threshold(precision) == pytest.approx(0, abs=1e-6)


def test_suggestions_follow_the_shares(library, siglip_name, monkeypatch):
    tags = ["red", "cat", "hot dog"]
    monkeypatch.setattr("ddp.tagger.suggestion.list_tags", lambda: tags)
    monkeypatch.setattr("ddp.tagger.suggestion.SURE", 0)
    tagger = ddp.create(siglip_name).start()
    indexed = tagger.open_library(library)
    vectors = embed_names(tagger.backbone, tags, TEMPLATES[:1])
    general = tagger.teacher.vocabulary.general
    words = np.r_[vectors, general[(general @ vectors.T).max(1) < SYNONYM]]
    whole = softmax(COSINE_SCALE * indexed.photos.summaries.numpy() @ words.T, -1)[:, :3]
    best = softmax(COSINE_SCALE * indexed.photos.regions.numpy() @ words.T, -1)[..., :3].max(1)
    shares = np.sqrt(whole * (best if tagger.backbone.image.head.patches_match_text else whole))
    least = np.sort(shares, None)[95:97].mean()
    monkeypatch.setattr("ddp.tagger.suggestion.SHOWN", least)
    rows = read_rows("suggest", library, "--top", 2, "--backbone", siglip_name)
    assert [int(row["photographs"]) for row in rows] == sorted((shares > least).sum(0))[:0:-1]
    for row in rows:
        assert row["example"] == str(indexed.paths[shares[:, tags.index(row["tag"])].argmax()])


@pytest.mark.parametrize(
    ("tagged", "answered", "checked", "precision", "step"),
    [
        (0, 12, 0, np.nan, "answer"),
        (50, 3, 0, np.nan, "answer"),
        (50, 10, 0, np.nan, "check"),
        (50, 0, 12, 0.95, "check"),
        (50, 0, 30, 0.9, "write"),
        (50, 10, 30, 0.6, "answer"),
        (50, 40, 30, 0.6, "threshold"),
        (50, 170, 30, 0.6, "write"),
    ],
)
def test_the_next_step(tagged, answered, checked, precision, step):
    rows = np.arange(200)
    answers = -(rows >= 200 - answered - checked).astype(int)
    standing = Standing([], tagged - 0.5 - rows, answers, rows >= 200 - checked)
    assert standing.advise(Quality(tagged, checked, precision)) == step
