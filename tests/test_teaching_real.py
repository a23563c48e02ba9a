"""Teaching on real photographs of VOC's `train`, with dinov2-s and the general background that ships."""

import random
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

import ddp
from ddp.readers.demo import Scenes, generate
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig


@pytest.fixture(scope="module")
def voc(real):
    """Photographs of cats, of dogs, and of neither."""
    train, _ = read_both_sets(real("voc2007_trainval") / "VOCdevkit", DataConfig(train_split="train", eval_split="val"))
    labels = train.columns(["cat", "dog"]).labels
    kinds = {"cat": [1, 0], "dog": [0, 1], "other": [0, 0]}
    return {kind: train.rows(np.flatnonzero((labels == own).all(1))).paths for kind, own in kinds.items()}


def share_tagged(model, photos, *classes):
    found = model.predict(photos)
    return found[found["class"].isin(classes)].groupby("image").present.any().mean()


def test_a_first_model_tags_few_other_photographs(voc, tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        for photo in voc[name][:25]:
            shutil.copy(photo, tmp_path / name)
    model = ddp.create().learn(tmp_path)
    assert share_tagged(model, voc["other"][:100], "cat", "dog") <= 0.04
    assert share_tagged(model, voc["cat"][25:45], "cat") >= 0.7


def test_twenty_frames_count_as_one_photograph(voc, tmp_path):
    (tmp_path / "cat").mkdir()
    draw = random.Random(0)
    for index in range(20):
        left, top, right, bottom = (draw.randrange(12) for _ in range(4))
        Image.open(voc["cat"][3]).crop((left, top, 224 - right, 224 - bottom)).save(tmp_path / f"cat/{index}.jpg")
    model = ddp.create().learn(tmp_path / "cat")
    assert model.state.count_positives("cat") == 1
    assert share_tagged(model, voc["cat"][25:45], "cat") >= 0.5
    assert share_tagged(model, voc["other"][:100], "cat") <= 0.05


def test_a_class_that_the_library_lacks_tags_next_to_nothing(voc, caplog):
    without = ddp.create().teach("cat", like=voc["cat"][:5], library=voc["other"][:100])
    assert "no unanswered photograph of 'cat'" in caplog.text
    assert share_tagged(without, voc["other"][:100], "cat") <= 0.02
    model = ddp.create().teach("cat", like=voc["cat"][:5], library=voc["other"][:100] + voc["cat"][5:25])
    assert share_tagged(model, voc["cat"][25:45], "cat") >= 0.7
    assert share_tagged(model, voc["other"][:100], "cat") <= 0.02


@pytest.mark.long
def test_a_library_of_one_kind_of_picture_is_no_burst(tmp_path):
    table = pd.read_csv(generate(Scenes(train=79, test=1), tmp_path))
    stars = [str(tmp_path / image) for image in table.image[table.labels.str.contains("star")]]
    model = ddp.create("dinov2-s").teach("star", like=stars[:6], library=tmp_path)
    found = model.predict(tmp_path)
    assert (found.present == found.image.isin(stars)).mean() > 0.9


@pytest.mark.long
def test_one_cat_among_others_is_found_whatever_it_is_called(real):
    train, val = read_both_sets(real("subjects") / "subjects/cats/labels.csv", DataConfig())
    cats = train.classes[:8]
    train, val = (own.columns(cats).rows(np.flatnonzero(own.columns(cats).labels.any(1))) for own in (train, val))
    model = ddp.create("siglip2-b")
    for name, labels in zip(["Rex", "Mia", "Luna", "Daisy"], train.labels.T, strict=False):
        model.teach(name, like=train.rows(np.flatnonzero(labels)[:3]).paths, library=train.paths)
        assert "which its examples overrule" in model.describe(name)
    lone = ddp.create("siglip2-b").teach("Rex", like=train.paths[0])
    assert "which its examples overrule" in lone.describe("Rex")
    scores = model.predict(val.paths).score.to_numpy().reshape(-1, 4)
    assert average_precision_score(val.labels[:, :4], scores) > 0.85
    assert len(np.unique(scores)) == scores.size


@pytest.mark.long
def test_a_name_in_another_language_keeps_its_say_and_a_breed_is_not_every_dog(voc):
    library = voc["cat"][:15] + voc["dog"][:20] + voc["other"][:30]
    model = ddp.create("siglip2-b").teach("Katze", like=voc["cat"][15:18], library=library)
    assert "overrule" not in model.describe("Katze")
    assert share_tagged(model, voc["cat"][:15], "Katze") >= 0.8
    model.teach("dog", library=library).teach("beagle", library=library)
    assert share_tagged(model, voc["dog"][:20], "dog") >= 0.8
    assert share_tagged(model, voc["dog"][:20], "beagle") <= 0.2
    assert "overrule" not in model.teach("dog", like=voc["other"][0]).describe("dog")
