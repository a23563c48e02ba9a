from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.index import Index
from ddp.decide.experiment import Experiment, Step
from ddp.figures.cases import notable
from ddp.figures.prompts import embedding, similarity_map
from ddp.figures.report import departures, render
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.config import PAPERS_TRAINING
from tests import tiny

NAMES = ["<script>alert(1)</script>", r"$\broken$", "007", "crème brûlée"]
VISUALS = {
    "embedding": None,
    "similarity": None,
    "cases": {"Worst misses": [{"class": NAMES[0], "image": '"><b>', "margin": 1, "picture": "data:,"}]},
}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def index(train, held, benchmark="voc"):
    return Index(Dataset([Path()] * (train + held), NAMES * 5, np.zeros((0, 4)), benchmark), train, [])


@pytest.mark.parametrize(("sizes", "gated"), [((5011, 4952), True), ((400, 400), False)])
def test_the_page(clip_backbone, sizes, gated):
    labels = np.random.default_rng(0).integers(2, size=(40, 4)) * [1, 1, 1, 0]
    scores = {"prompts": 9.0 * labels - 4} | ({"gate": labels} if gated else {})
    steps = [Step(NAMES[:n], labels[:, :n], {name: part[:, :n] for name, part in scores.items()}) for n in (2, 4)]
    experiment = Experiment(
        steps, Config().updated({"gate.enabled": gated, "pcd.gamma": 1 / 3, "pcd.tau_max": 5.00001})
    )
    environments = [tiny.runtime().environment()]
    page = Page(render(experiment, clip_backbone.spec, index(*sizes), VISUALS, environments))
    assert set(NAMES) < set(page.texts)
    assert not page.tags & {"script", "b", "link"}
    assert len(page.links) == 5
    assert all(link.startswith("data:") for link in page.links)
    assert "PCD lowers F1 in this run:" in page.texts  # its threshold is 6.9, and the margins are 5
    assert ("Gated" in page.texts) == gated
    assert ("DDP, published" in page.texts) == ("90.2" in page.texts) == (sizes[0] == 5011)


def test_departures_from_the_paper(clip_backbone):
    papers = clip_backbone.spec.model_copy(update={"name": "clip-b16", "image_size": 224})
    assert departures(Config(train=PAPERS_TRAINING).updated({"train.seed": 3}), papers, index(5011, 4952)) == []
    notes = departures(
        Config().updated({"train.epochs": 3, "scenario.disjoint": True}), clip_backbone.spec, index(9, 9)
    )
    assert [
        word in note for word, note in zip(["backbone", "train.epochs=3", "disjoint", "images"], notes, strict=True)
    ] == [True] * 4


def test_the_worst_cases():
    margins, labels = np.array([[5.0, 1], [9, -2], [-7, 3]]), np.array([[1, 0], [0, -1], [1, 0]])
    assert list(notable(margins, labels)) == [
        ("Surest hits", 0, 0),
        ("Worst false positives", 1, 0),
        ("Worst false positives", 2, 1),
        ("Worst misses", 2, 0),
    ]


def test_pictures_of_prompts_take_any_name():
    random = np.random.default_rng(0)
    bank = Bank([NAMES], {"vectors": random.normal(size=(4, 2, 8)), "visual": random.normal(size=(4, 2, 2, 3, 8))})
    assert embedding(bank, ["positive", "negative"])[:4] == similarity_map(bank)[:4] == b"\x89PNG"
    assert embedding(Bank([["one"]], {"vectors": np.ones((1, 1, 8))}), ["positive"]) is None
