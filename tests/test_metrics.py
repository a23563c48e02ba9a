"""The metrics against scikit-learn, and PCD against the paper's equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, confusion_matrix, f1_score

from ddp.config import Config
from ddp.decide import tuning
from ddp.decide.experiment import Experiment, Step
from ddp.decide.metrics import Ranking, judge, measure_forgetting, warn_of_one_sided_classes
from ddp.paper.pcd import PcdConfig, compute_temperatures


def reference(scores, present, labels):
    known = labels >= 0
    columns = [c for c in range(labels.shape[1]) if (labels[:, c] == 1).any()]
    tn, fp, _, _ = confusion_matrix(labels[known], present[known], labels=[0, 1]).ravel()
    return {
        "mAP": 100
        * np.mean([average_precision_score(labels[known[:, c], c], scores[known[:, c], c]) for c in columns]),
        "CF1": 100 * np.mean([f1_score(labels[known[:, c], c], present[known[:, c], c]) for c in columns]),
        "OF1": 100 * f1_score(labels[known], present[known]),
        "FPR": 100 * fp / max(fp + tn, 1),
    }


@given(seed=st.integers(0, 10**6), images=st.integers(2, 30), classes=st.integers(1, 5), threshold=st.integers(-2, 2))
def test_with_ties_unknowns_and_empty_classes(seed, images, classes, threshold):
    random = np.random.default_rng(seed)
    labels = random.choice([-1, 0, 1], (images, classes), p=[0.1, 0.7, 0.2])
    labels[0, 0] = 1
    scores = random.integers(-3, 4, labels.shape) + labels
    assert Ranking(scores, labels).above(threshold).metrics == pytest.approx(
        reference(scores, scores > threshold, labels)
    )
    present = random.random(labels.shape) < 0.5
    assert judge(scores, present, labels).metrics == pytest.approx(reference(scores, present, labels))


def test_large_margins_do_not_tie():
    assert Ranking(np.array([[40], [30], [20]], np.float32), np.array([[1], [0], [0]])).ap == [100]


def test_temperatures():
    taus = compute_temperatures([4, 6, 12, 20], PcdConfig(tau_max=7, gamma=0.2))
    assert taus == pytest.approx([1, 1 + 6 * (2 / 16) ** 0.2, 1 + 6 * 0.5**0.2, 7])
    assert compute_temperatures([20], PcdConfig(tau_max=7)) == [1]


def test_an_experiment_decides_as_the_paper_does():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(200, 6))
    margins = random.normal(4 * labels, 3)
    steps = [Step(list("abcdef")[:n], labels[: 30 * n, :n], {"prompts": margins[: 30 * n, :n]}) for n in (2, 4, 6)]
    experiment = Experiment(steps, Config(pcd=PcdConfig(tau_max=3, gamma=0.7)))
    expected = [
        reference(step.scores["prompts"], 1 / (1 + np.exp(-step.scores["prompts"] / tau)) > 0.8, step.labels)
        for step, tau in zip(steps, [1, 1 + 2 * 0.5**0.7, 3], strict=True)
    ]
    summary = experiment.summary()
    assert summary["last"] == pytest.approx(expected[-1])
    assert summary["avg"] == pytest.approx({key: np.mean([row[key] for row in expected]) for key in expected[0]})
    own = next(row for row in tuning.sweep(experiment) if (row["tau_max"], row["gamma"]) == (3, 0.7))
    assert own["avg_CF1"] == pytest.approx(summary["avg"]["CF1"])
    assert len({row["last_OF1"] for row in tuning.sweep(experiment) if row["tau_max"] == 3}) == 1
    assert [row["task"] for row in experiment.per_class()] == [1, 1, 2, 2, 3, 3]


def test_forgetting_takes_the_best_earlier_ap():
    aps = [[90.0, np.nan], [95.0, np.nan, 80.0], [85.0, 10.0, 78.0, 1.0]]
    assert measure_forgetting(list(map(np.array, aps))) == pytest.approx((10 + 2) / 2)
    assert measure_forgetting([np.array([50.0])]) == 0


def test_a_class_without_positives_is_named(caplog):
    warn_of_one_sided_classes(["cat", "dog"], np.array([[1, 0], [0, -1]]))
    assert "'dog'" in caplog.text
    assert "'cat'" not in caplog.text


def test_frozen_scores_forget_nothing_on_the_whole_test_set():
    random = np.random.default_rng(0)
    labels = (random.random((200, 4)) < 0.2).astype(np.int8)
    margins = labels + random.normal(size=labels.shape)
    fading = [margins[:, :2], margins + [3, 3, 0, 0] * random.normal(size=labels.shape)]
    steps = [
        Step(list("abcd")[:n], labels[:, :n], {"prompts": margins[:, :n], "own": own}, labels[:, :n].any(1))
        for n, own in zip((2, 4), fading, strict=True)
    ]
    experiment = Experiment(steps, Config(), {"own": "Own"})
    summary = experiment.summary()
    assert summary["forgetting"] > 10 and summary["fixed_forgetting"] == 0
    first, last = (100 * average_precision_score(labels[:, :2], own[:, :2]) for own in fading)
    assert summary["own"]["fixed_forgetting"] == pytest.approx(first - last)
    matrix = [(row["after_task"], row["task"], row["AP"]) for row in experiment.ap_matrix() if row["method"] == "own"]
    new = 100 * average_precision_score(labels[:, 2:], margins[:, 2:])
    np.testing.assert_allclose(matrix, [(1, 1, first), (2, 1, last), (2, 2, new)])
