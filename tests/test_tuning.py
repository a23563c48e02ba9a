"""Choosing on validation images, and reporting on others."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from ddp.base.errors import DDPError
from ddp.config import Config
from ddp.decide import tuning
from ddp.decide.experiment import Experiment, Step
from ddp.readers.read import read_sets
from ddp.sections import DataConfig
from tests import tiny


def draw_experiment(seed, scale=1.0):
    """Absent classes' margins rise from task to task, as they do when a task has seen only its own images."""
    random = np.random.default_rng(seed)
    labels = (random.random((1500, 6)) < 0.3).astype(np.int8)
    noise = random.normal(0, 0.5, labels.shape)
    steps = []
    for seen, drift in ((2, 0), (4, 0.6), (6, 0.9)):
        scores = {"prompts": scale * (0.5 + drift + 1.8 * labels + noise), "own": 5 + 2 * labels + noise}
        steps.append(Step(list("abcdef")[:seen], labels[:, :seen], {k: v[:, :seen] for k, v in scores.items()}))
    return Experiment(steps, Config().updated({"gate.enabled": False}), {"own": "Own"}, "val")


def mean_f1(experiment, name, thresholds):
    return np.mean(
        [
            100 * f1_score(step.labels, step.scores[name] > threshold, average=average, zero_division=0)
            for step, threshold in zip(experiment.steps, thresholds, strict=True)
            for average in ("macro", "micro")
        ]
    )


@pytest.mark.parametrize("scale", [1, 10])
def test_the_sweep_comes_near_the_best_temperature_at_any_size_of_margin(scale):
    """At the first scale the best τ_max is 1.7, between the whole numbers."""
    experiment = draw_experiment(0, scale)
    last = experiment.steps[-1]
    taus = scale * np.linspace(1, 3, 41)
    best = max(100 * f1_score(last.labels, last.scores["prompts"] > tau * np.log(4), average="micro") for tau in taus)
    assert max(row["last_OF1"] for row in tuning.sweep(experiment)) == pytest.approx(best, abs=1)


def test_what_is_chosen_holds_on_other_images():
    chosen = tuning.choose(draw_experiment(0))
    assert chosen["split"] == "val"
    assert chosen["thresholds"]["own"] == pytest.approx(6.1, abs=0.15)  # where the two normal densities meet
    other = draw_experiment(1)
    summary = tuning.apply(chosen, other).summary()
    found = (summary["avg"]["CF1"] + summary["avg"]["OF1"]) / 2
    assert found == pytest.approx(mean_f1(other, "prompts", [1.5, 2.1, 2.4]), abs=0.7)
    assert found > mean_f1(other, "prompts", [chosen["thresholds"]["plain"]] * 3) + 3
    own = summary["own"]["avg"]
    assert (own["CF1"] + own["OF1"]) / 2 == pytest.approx(mean_f1(other, "own", [chosen["thresholds"]["own"]] * 3))


def test_a_share_is_taken_from_every_class_and_from_training_alone(table):
    whole, held = read_sets(table, DataConfig())
    train, same_held, tune = read_sets(table, DataConfig(tune_split=0.25))
    assert sorted(train.paths + tune.paths) == whole.paths
    assert same_held.paths == held.paths
    assert 8 <= len(tune) <= 10
    assert tune.positives.all() and train.positives.all()
    assert (train.split, held.split, tune.split) == ("train", "test", "25% of train")


def test_a_named_split_is_never_the_one_that_reports(tmp_path):
    table = tiny.write_table(tmp_path, train=12, test=4)
    table.write_text(table.read_text().replace(",train", ",val", 4))
    assert [len(images) for images in read_sets(table, DataConfig(tune_split="val"))] == [8, 4, 4]
    for name, purpose in (("test", "evaluation"), ("train", "training")):
        with pytest.raises(DDPError, match=f"needed for {purpose}"):
            read_sets(table, DataConfig(tune_split=name))


def test_no_message_suggests_evaluating_on_the_training_images(tmp_path):
    with pytest.raises(DDPError) as refusal:
        read_sets(tiny.write_table(tmp_path, train=8, test=0), DataConfig(eval_split="test"))
    assert "eval_split=train" not in str(refusal.value)
