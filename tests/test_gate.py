"""The gate against its formulas, written out in NumPy on all tokens at once."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import average_precision_score

from ddp.backbone.towers import Tokens
from ddp.methods.gate.detectors import Gate, compute_start
from ddp.methods.gate.statistics import add_statistics
from ddp.methods.task import Task
from ddp.sections import GateConfig
from tests import tiny

WIDTH = 12


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


class Planted:
    """Each class that is present has its direction in one patch."""

    def __init__(self, count, seed=0):
        random = np.random.default_rng(seed)
        self.labels = (random.random((count, 4)) < 0.3).astype(np.int8)
        values = random.normal(0.3, 1, (count, 10, WIDTH))
        values[:, 1:5, :4] += 12 * self.labels[:, :, None] * np.eye(4)
        self.values = unit(values).astype(np.float32)

    encoder = SimpleNamespace(tower=SimpleNamespace(output_width=WIDTH))

    def features(self, rows=slice(None)):
        return SimpleNamespace(tokens=Tokens(torch.from_numpy(self.values[rows]), (3, 3)))

    def each(self):
        return [self]

    def load(self, batches, runtime):
        for batch in batches:
            yield torch.tensor(batch.rows), self.features(list(batch.rows))

    def task(self, columns):
        rows = np.flatnonzero(self.labels[:, columns].any(1)).tolist()
        return Task(list(map(str, columns)), self, rows, self.labels[rows][:, columns], tiny.runtime())


def statistics(*tasks):
    sums = {}
    for task in tasks:
        sums = add_statistics(sums, task)
    return sums


def literal_gate(tasks, test):
    def x(v):
        return np.c_[v[:, 0], unit(v[:, 1:].mean(1)), np.ones(len(v))]

    def detector(seen, prototype, between):
        patches = seen[:, 1:].reshape(-1, WIDTH)
        spread = (
            np.cov(patches.T, bias=True) + between * np.cov(seen[:, 1:].mean(1).T, bias=True) + 3e-4 * np.eye(WIDTH)
        )
        u = np.linalg.inv(spread) @ (prototype - patches.mean(0))
        return lambda p: (p - patches.mean(0)) @ u / (u @ (prototype - patches.mean(0)))

    def pooled(patches, weights):
        return (patches * (weights / weights.sum(1, keepdims=True))[..., None]).sum(1).mean(0)

    images = [task.images.values[task.rows].astype(float) for task in tasks]
    everything, scores = np.concatenate(images), []
    for number, task in enumerate(tasks):
        for labels in task.labels.T:
            seen, positives = np.concatenate(images[: number + 1]), images[number][labels == 1]
            patches = positives[:, 1:]
            prototype = pooled(patches, detector(seen, patches.mean((0, 1)), 0)(patches).clip(0) ** 2 + 1e-9)
            peak = pooled(patches, np.exp(8 * detector(seen, prototype, 2)(patches)))
            a = detector(everything, prototype, 2)
            q = (softmax(8 * a(test[:, 1:]), 1) * a(test[:, 1:])).sum(1) / max(1, a(peak))
            w = np.linalg.inv(x(everything).T @ x(everything) + 4 * np.eye(2 * WIDTH + 1)) @ x(positives).sum(0)
            r = x(test) @ w / (x(positives) @ w).mean()
            scores.append(0.35 * (1 + 8 / len(positives)) * r + 0.65 * q)
    return np.stack(scores, 1)


def test_scores_follow_the_formulas():
    train, test = Planted(90), Planted(50, seed=1)
    tasks = [train.task([0, 1]), train.task([2, 3])]
    scores = Gate(statistics(*tasks), GateConfig())(test.features()).numpy()
    np.testing.assert_allclose(scores, literal_gate(tasks, test.values), atol=1e-4)
    assert average_precision_score(test.labels, scores) > 0.8  # chance is 0.3


def test_no_state_grows_with_the_number_of_images():
    few, many = (statistics(Planted(count).task([0, 1])) for count in (30, 600))
    assert {name: array.shape for name, array in few.items()} == {name: array.shape for name, array in many.items()}
    assert {array.dtype for array in many.values()} == {np.dtype(np.float64)}


def test_a_later_task_leaves_earlier_statistics_and_classes_alone():
    train = Planted(90)
    first = statistics(train.task([0, 1]))
    copy = {name: array.copy() for name, array in first.items()}
    second = add_statistics(first, train.task([2, 3]))
    np.testing.assert_equal(first, copy)
    assert all((second[name][:2] == first[name]).all() for name in first if name.startswith("class."))


def test_the_starting_vectors_follow_their_formula():
    train = Planted(200)
    sums = statistics(task := train.task([0, 1]))
    start = compute_start(sums, 2)
    patches = train.values[task.rows, 1:].reshape(-1, WIDTH).astype(float)
    inverse, mean = np.linalg.inv(np.cov(patches.T, bias=True) + 3e-4 * np.eye(WIDTH)), patches.mean(0)
    np.testing.assert_allclose(start[:, 0], unit((sums["class.prototypes"] - mean) @ inverse), atol=1e-4)
    np.testing.assert_allclose(start[:, 1], [unit(inverse @ mean)] * 2, atol=1e-4)


def test_the_starting_vectors_point_at_their_class():
    vectors = compute_start(statistics(Planted(200).task([0, 1]), Planted(200).task([2, 3])), 2)
    assert vectors[:, 0].argmax(1).tolist() == [2, 3]


@pytest.mark.parametrize("images", [1, 20])
def test_a_first_task_of_positives_alone_stays_finite(images):
    train = Planted(images)
    sums = statistics(Task(["thing"], train, range(images), np.ones((images, 1), np.int8), tiny.runtime()))
    assert Gate(sums, GateConfig())(Planted(5, 1).features()).isfinite().all()
    assert np.isfinite(compute_start(sums, 1)).all()
