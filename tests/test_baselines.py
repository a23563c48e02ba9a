"""The baselines, against independent computations and on what each is known for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge

from benchmarks.scenario import learn_all
from ddp import extensions
from ddp.compute.batches import Batch
from ddp.config import Baselines, Config
from ddp.data.scenario import split_tasks
from ddp.decide.metrics import Ranking
from ddp.library.extractors import open_lesson_images, open_model_extractor
from ddp.methods.baselines import trained as network
from ddp.methods.names.method import Shares
from ddp.methods.task import build_task
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig, ScenarioConfig
from tests import tiny
from tests.conftest import ROOT
from tests.test_rivals import RIVALS

CONFIG = tiny.settings(prompts__visual=False, train__augment=False)


class World:
    def __init__(self, table, backbone):
        self.backbone = backbone
        self.train, self.held = read_both_sets(table, DataConfig())
        scenario = ScenarioConfig(increment=2, tasks={"t1": "t0", "t2": "t1"})
        self.split = split_tasks(scenario, self.train, self.held)
        paths = self.train.paths + self.held.paths
        with open_lesson_images(open_model_extractor(backbone, CONFIG, tiny.runtime()), paths) as self.images:
            self.test = self.features(range(len(self.train), len(paths)))

    def features(self, rows):
        return next(self.images.load([Batch(list(rows))], tiny.runtime()))[1]

    def method(self, name, **changes):
        config = Config().section("methods", name).updated(changes)
        return extensions.load("methods", name).Method(config, self.backbone)

    def task(self, name):
        return build_task(self.split, name, self.train, self.images)

    def scores(self, name, data=None, **changes):
        method = self.method(name, **changes)
        scorers, _ = learn_all(method, self.split, data or self.train, self.images, at_once=name == "joint")
        return [scorer(self.test).numpy() for scorer in scorers.values()]


@pytest.fixture(scope="module")
def world(table, siglip_backbone):
    return World(table, siglip_backbone)


@pytest.mark.parametrize("pooling", ["shared", "class"])
def test_the_network_against_a_loop(world, pooling):
    random = np.random.default_rng(0)
    shapes = network.grow({}, 3, 48, pooling, 0)
    weights = {name: random.normal(0, 0.2, array.shape).astype("f4") for name, array in shapes.items()}
    found = network.compute_logits(network.to_device(weights, torch.device("cpu")), world.test.tokens)
    for row, (summary, *patches) in enumerate(48**0.5 * world.test.tokens.every.numpy()[:3]):
        for column in range(3):
            if pooling == "shared":
                pooled = [softmax([query @ patch for patch in patches]) @ patches / 4 for query in weights["queries"]]
                expected = np.concatenate([summary, *pooled]) @ weights["class.head"][column]
            else:
                answers = [weights["class.patch"][column] @ patch for patch in patches]
                expected = softmax(answers) @ answers + 0.3 * weights["class.summary"][column] @ summary
            assert found[row, column] == pytest.approx(expected + weights["class.bias"][column] - 3, abs=1e-3)


def test_the_analytic_recursion_is_one_weighted_ridge_over_all_tasks(world):
    method = world.method("analytic", width=32, ridge=0.5, balance=0.5, confidence=0.5)
    first, second = world.task("t1"), world.task("t2")
    x = [method._inputs(world.features(task.rows)).double().numpy() for task in (first, second)]
    positives = np.concatenate([first.labels.sum(0), second.labels.sum(0)])

    def weights(labels):
        rarity = positives[: labels.shape[1]] ** -0.5
        return [rarity[own == 1].mean() / rarity.mean() for own in labels]

    def ridge(inputs, labels, weights):
        return Ridge(0.5, fit_intercept=False).fit(inputs, labels, weights).coef_.T

    earlier = ridge(x[0], first.labels, weights(first.labels))
    completed = np.concatenate([x[1] @ earlier > 0.5, second.labels], 1)
    labels = np.concatenate([np.pad(first.labels, ((0, 0), (0, 2))), completed])
    expected = ridge(np.concatenate(x), labels, weights(first.labels) + weights(completed))
    state = method.learn(method.learn({}, first).state, second).state
    np.testing.assert_allclose(state["weights"], expected, atol=1e-3)


def test_fine_tuning_forgets_what_the_others_keep(world):
    labels = world.held.columns(world.split.classes).labels
    common = {"epochs": 25, "lr": 0.02, "threshold": 0.5}
    own = {"distill": {"weight": 3}, "replay": {"absent": 0}, "joint": {"epochs": 100}}
    recall = {}
    for name in ("finetune", "heads", "distill", "pseudo", "replay", "joint"):
        first, last = world.scores(name, **common | own.get(name, {}))
        assert Ranking(first, labels[:, :2]).ap.mean() > 80
        assert Ranking(last, labels).ap[2:].mean() > 80
        recall[name] = (last > 0)[:, :2][labels[:, :2] == 1].mean()
        assert np.allclose(first, last[:, :2], atol=1e-4) == (name in ("heads", "joint"))
    assert recall.pop("finetune") < 0.3 < 0.6 < min(recall.values())


@pytest.mark.parametrize("name", sorted(Baselines.model_fields.keys() - {"joint", *RIVALS}))
def test_labels_outside_a_task_cannot_reach_it(world, name):
    """Nor can chance: two runs agree exactly."""
    labels = 1 - world.train.labels
    for task in world.split.tasks.values():
        block = np.ix_(task.train, [world.train.classes.index(own) for own in task.classes])
        labels[block] = world.train.labels[block]
    for usual, other in zip(world.scores(name), world.scores(name, replace(world.train, labels=labels)), strict=True):
        np.testing.assert_array_equal(usual, other)


def test_replay_stores_a_few_images_with_their_own_tasks_labels(world):
    method = world.method("small_replay", epochs=1)
    state = method.learn(method.learn({}, world.task("t1")).state, world.task("t2")).state
    labels = state["stored.labels"]
    assert 4 <= len(labels) == len(state["stored.tokens"]) <= 8
    assert ((labels == 1).sum(0) >= 2).all()
    assert {tuple(own >= 0) for own in labels} == {(True, True, False, False), (False, False, True, True)}


def test_zero_shot_is_the_names_share_without_a_label(world):
    names = world.method("names")
    state = names.learn(names.learn({}, world.task("t1")).state, world.task("t2")).state
    expected = Shares(state, with_patches=True)(world.test) - 0.25
    blank = replace(world.train, labels=0 * world.train.labels)
    np.testing.assert_allclose(world.scores("zero_shot", blank, threshold=0.25)[-1], expected, atol=1e-6)


def test_they_are_off_and_params_yaml_has_their_defaults():
    for name, section in Baselines():
        assert not section.enabled
        assert getattr(Config.read(ROOT / "params.yaml"), name) == section
