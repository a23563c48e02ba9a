from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, f1_score

from ddp.config import Config
from ddp.data.dataset import Dataset
from ddp.data.index import Index
from ddp.decide.experiment import Experiment, Step
from ddp.figures import curves
from ddp.figures.activation import find_notable
from ddp.figures.prompts import draw_embedding, draw_similarities
from ddp.figures.report import list_departures, render
from ddp.methods.prompts.bank import Bank
from ddp.sections import PAPERS_TRAINING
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
    return Index(Dataset([Path()] * (train + held), NAMES * 5, np.zeros((0, 4)), benchmark), train, range(train + held))


@pytest.mark.parametrize(("sizes", "gated"), [((5011, 4952), True), ((400, 400), False)])
def test_the_page(clip_backbone, sizes, gated):
    labels = np.random.default_rng(0).integers(2, size=(40, 4)) * [1, 1, 1, 0]
    scores = {"prompts": 9.0 * labels - 4} | ({"gate": labels} if gated else {})
    steps = [Step(NAMES[:n], labels[:, :n], {name: part[:, :n] for name, part in scores.items()}) for n in (2, 4)]
    experiment = Experiment(
        steps, Config().updated({"gate.enabled": gated, "pcd.gamma": 1 / 3, "pcd.tau_max": 5.00001})
    )
    environments = [tiny.runtime().environment()]
    page = Page(render(experiment, experiment, clip_backbone.spec, index(*sizes), VISUALS, environments))
    assert set(NAMES) < set(page.texts)
    assert not page.tags & {"script", "b", "link"}
    assert len(page.links) == 5
    assert all(link.startswith("data:") for link in page.links)
    assert {"DDP", "DDP without PCD", "test"} < set(page.texts)
    assert ("Gated" in page.texts) == gated
    assert ("DDP, published" in page.texts) == ("90.2" in page.texts) == (sizes[0] == 5011)


@pytest.fixture
def drawn(monkeypatch):
    """The panels of the figure that was saved last, by their titles."""
    panels = {}
    save = Figure.savefig

    def look_and_save(figure, *arguments, **options):
        panels.clear()
        panels.update({axes.get_title(): axes for axes in figure.axes})
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", look_and_save)
    return panels


def test_the_plots_show_the_experiments_figures(drawn):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(60, 4))
    margins = 6 * labels + random.normal(0, 4, labels.shape)
    steps = [Step(NAMES[:n], labels[:, :n], {"prompts": margins[:, :n]}) for n in (2, 4)]
    experiment = Experiment(steps, Config().updated({"gate.enabled": False, "pcd.tau_max": 3}))
    ap = 100 * average_precision_score(labels, margins, average=None)
    last_f1 = {tau: 100 * f1_score(labels, margins > tau * np.log(4), average="micro") for tau in (1, 3)}

    def curve(title, label):
        return next(line for line in drawn[title].lines if line.get_label() == label).get_xydata()

    curves.draw_metrics(experiment)
    np.testing.assert_allclose(curve("mAP, %", "DDP"), [[2, ap[:2].mean()], [4, ap.mean()]])
    assert curve("OF1, %", "DDP")[-1, 1] == pytest.approx(last_f1[3])
    assert curve("OF1, %", "DDP without PCD")[-1, 1] == pytest.approx(last_f1[1])
    curves.draw_ap_matrices(experiment)
    matrix = drawn["DDP"].images[0].get_array().filled(np.nan)
    np.testing.assert_allclose(matrix, [[ap[:2].mean(), np.nan], [ap[:2].mean(), ap[2:].mean()]])
    curves.draw_sweep(experiment)
    assert dict(curve("Last F1, %", "OF1"))[3] == pytest.approx(last_f1[3])
    np.testing.assert_allclose(curve("τ after each task", "γ = 0.5"), [[2, 1], [4, 3]])
    curves.draw_confidences(experiment)
    absent = margins[labels == 0]
    panel = drawn[f"DDP: FPR {100 * np.mean(absent > 3 * np.log(4)):.1f}%"]
    counts, _ = np.histogram(1 / (1 + np.exp(-absent / 3)), 25, (0, 1))
    np.testing.assert_allclose(panel.patches[0].get_data().values, 100 * counts / len(absent))


def test_departures_from_the_paper(clip_backbone):
    papers = clip_backbone.spec.model_copy(update={"name": "clip-b16", "image_size": 224})
    assert list_departures(Config(train=PAPERS_TRAINING).updated({"train.seed": 3}), papers, index(5011, 4952)) == []
    notes = list_departures(
        Config().updated({"train.epochs": 3, "scenario.disjoint": True}), clip_backbone.spec, index(9, 9)
    )
    assert [
        word in note for word, note in zip(["backbone", "train.epochs=3", "disjoint", "images"], notes, strict=True)
    ] == [True] * 4


def test_the_worst_cases():
    margins, labels = np.array([[5.0, 1], [9, -2], [-7, 3]]), np.array([[1, 0], [0, -1], [1, 0]])
    assert list(find_notable(margins, labels)) == [
        ("Surest hits", 0, 0),
        ("Worst false positives", 1, 0),
        ("Worst false positives", 2, 1),
        ("Worst misses", 2, 0),
    ]


def test_pictures_of_prompts_take_any_name(drawn):
    random = np.random.default_rng(0)
    bank = Bank([NAMES], {"vectors": random.normal(size=(4, 2, 8)), "visual": random.normal(size=(4, 2, 2, 3, 8))})
    assert draw_embedding(bank, ["positive", "negative"])[:4] == draw_similarities(bank)[:4] == b"\x89PNG"
    positive, negative = bank.arrays["visual"][0, 0].ravel(), bank.arrays["visual"][1, 1].ravel()
    panel = drawn["Cosine of the visual prompts"]
    cosine = positive @ negative / np.linalg.norm(positive) / np.linalg.norm(negative)
    assert panel.images[0].get_array()[0, 1] == pytest.approx(cosine)
    assert [label.get_text() for label in panel.get_xticklabels()][1:] == NAMES[1:]
    assert draw_embedding(Bank([["one"]], {"vectors": np.ones((1, 1, 8))}), ["positive"]) is None
