import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ddp.base.errors import DDPError
from ddp.compute import loop
from ddp.compute.batches import Batch
from ddp.compute.parameters import Adam
from ddp.features import images as pixels
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.training import Prompts, compute_rate
from ddp.methods.task import Task
from ddp.readers.read import read_both_sets
from ddp.sections import PAPERS_TRAINING
from tests import tiny
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def train(table):
    return read_both_sets(table, tiny.settings().data)[0]


def task_of(train, classes):
    """`learn` gives it its features."""
    chosen = train.columns(classes)
    rows = np.flatnonzero((chosen.labels == 1).any(1)).tolist()
    return Task(classes, SimpleNamespace(paths=train.paths), rows, chosen.labels[rows], tiny.runtime())


def learn(backbone, task, bank=None, checkpoint=None, workers=0, **changes):
    config = tiny.settings(train__epochs=2).updated({key.replace("__", "."): value for key, value in changes.items()})
    bank = bank or Bank()
    images = tiny.images(backbone, task.images.paths, config)
    task = replace(
        task, images=images, runtime=tiny.runtime(workers=workers), earlier=bank.tasks, checkpoint=checkpoint
    )
    learned = Prompts(backbone, config.prompts, config.train).learn(bank.arrays, task)
    return Bank([*bank.tasks, task.classes], learned.state, config.prompts.sharing), learned.losses


def score(backbone, bank, task, rows, **changes):
    config = tiny.settings(**changes)
    return score_rows(config.prompts, bank, tiny.images(backbone, task.images.paths, config), rows, tiny.runtime())


def same(first, second):
    return first.arrays.keys() == second.arrays.keys() and all(
        array.tobytes() == second.arrays[name].tobytes() for name, array in first.arrays.items()
    )


def test_old_prompts_and_the_backbone_stay_bit_identical(clip_backbone, train):
    weights = {name: value.clone() for name, value in clip_backbone.checkpoint.weights.items()}
    first, _ = learn(clip_backbone, task_of(train, ["blue", "green"]))
    second, _ = learn(clip_backbone, task_of(train, ["red"]), first)
    assert {name: array.shape for name, array in second.arrays.items()} == {
        "text": (3, 2, 16, 32),
        "visual": (3, 2, 16, 64),
        "vectors": (3, 2, 48),
    }
    assert same(second.select(["blue", "green"]), first)
    torch.testing.assert_close(clip_backbone.checkpoint.weights, weights, atol=0, rtol=0)


def test_the_seed_alone_decides(clip_backbone, train):
    task = task_of(train, ["blue", "green"])
    bank, _ = learn(clip_backbone, task)
    assert same(bank, learn(clip_backbone, task, workers=2)[0])
    assert not same(bank, learn(clip_backbone, task, train__seed=1)[0])
    assert not same(bank, learn(clip_backbone, task, train__augment=False)[0])


@pytest.mark.parametrize(("seconds", "read_twice"), [(1e9, 9), (-1, 1)], ids=["after an epoch", "within an epoch"])
def test_an_interrupted_task_resumes_to_the_same_prompts(
    clip_backbone, train, tmp_path, monkeypatch, seconds, read_twice
):
    monkeypatch.setattr(loop, "SAVE_EVERY", seconds)
    changes = {"train": PAPERS_TRAINING.updated({"epochs": 3})}
    earlier, _ = learn(clip_backbone, task_of(train, ["red"]), **changes)
    task, checkpoint = task_of(train, ["blue", "green"]), tmp_path / "epoch"
    an_epoch = len(task.rows) // 8 * 8
    opened, read_image = [], pixels.read_image

    def failing_once(path, shrink):
        opened.append(path)
        if len(opened) == an_epoch + 9:
            raise KeyboardInterrupt
        return read_image(path, shrink)

    monkeypatch.setattr(pixels, "read_image", failing_once)
    with pytest.raises(KeyboardInterrupt):
        learn(clip_backbone, task, earlier, checkpoint, **changes)
    resumed = learn(clip_backbone, task, earlier, checkpoint, **changes)
    assert len(opened) == 3 * an_epoch + read_twice
    whole = learn(clip_backbone, task, earlier, **changes)
    assert same(resumed[0], whole[0])
    assert resumed[1] == whole[1]


def test_training_separates_the_classes_with_a_last_batch_of_one(dino_backbone, train):
    task = task_of(train, train.classes)
    changes = {"train__epochs": 12, "train__batch_size": 6, "train__lr": 5e-3, "train__augment": False}
    bank, losses = learn(dino_backbone, task, **changes)
    assert len(task.rows) % 6 == 1
    assert losses[-1] < losses[0] / 3
    s = score(dino_backbone, bank, task, task.rows, **changes)
    assert ((s[..., 0] > s[..., 1]) == task.labels).mean() > 0.95


def test_unknown_labels_stay_out_of_the_loss(dino_backbone, train):
    task = task_of(train, ["blue", "green"])
    task.labels[:, 1] = -1
    short, long = (learn(dino_backbone, task, train__epochs=epochs)[0] for epochs in (1, 2))
    assert same(short.select(["green"]), long.select(["green"]))
    assert not same(short.select(["blue"]), long.select(["blue"]))


def test_a_loss_that_is_not_finite(clip_backbone, train):
    with pytest.raises(DDPError, match=r"prompts t1 is not finite at step \d"):
        learn(clip_backbone, task_of(train, ["blue", "green"]), train__lr=1e30)


@pytest.mark.parametrize(("sharing", "owners", "moves"), [("task", 2, False), ("global", 1, True)])
@pytest.mark.parametrize("backbone", ["clip_backbone", "dino_backbone"])
def test_shared_prompts(request, backbone, train, sharing, owners, moves):
    backbone, changes = request.getfixturevalue(backbone), {"prompts__sharing": sharing, "train__later_lr": 1e-2}
    first, _ = learn(backbone, task := task_of(train, ["blue", "green"]), **changes)
    second, _ = learn(backbone, task_of(train, ["red", "yellow"]), first, **changes)
    before, after = (score(backbone, bank, task, range(4), **changes) for bank in (first, second))
    assert (len(second.arrays["visual"]), len(second.arrays["vectors"])) == (owners, 4)
    assert (abs(after[:, :2] - before).max() > 1e-3) == moves
    assert second.changed == (second.classes if moves else ["red", "yellow"])
    np.testing.assert_allclose(
        score(backbone, second.select(["red"]), task, range(4), **changes), after[:, 2:3], atol=1e-4
    )


def start(backbone, task, **changes):
    config = tiny.settings(**changes)
    task = replace(task, images=tiny.images(backbone, task.images.paths, config))
    return Prompts(backbone, config.prompts, config.train).draw_start({}, task)


def test_starting_points(clip_backbone, dino_backbone, train):
    task = task_of(train, ["blue", "green"])
    assert [float(value.std()) for value in start(clip_backbone, task).values()] == pytest.approx([0.02, 0.02], rel=0.1)
    words = clip_backbone.text.words("a photo without a")
    assert torch.equal(start(clip_backbone, task, prompts__text_init="phrase")["text"][1, 1, -4:], words)

    tower, visual = dino_backbone.image, start(dino_backbone, task)["visual"]
    mean = tower.blocks[0](tower.embed(pixels.Pixels(train.paths, tiny.SIZE).read(Batch(task.rows))))[:, 1:].mean(
        (0, 1)
    )
    assert torch.equal(visual[:, 0], visual[:, 1])
    assert float((visual - mean).square().mean().sqrt() / mean.square().mean().sqrt()) == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompts__text": False}, "prompts.text=false needs a text tower"),
        ({"prompts__text_init": "phrase"}, "prompts.text_init=phrase needs a text tower"),
        ({"prompts__sharing": "task", "prompts__visual": False}, "needs a text tower"),
        ({"prompts__blocks": "5-7"}, "within 1-6"),
    ],
)
def test_settings_that_a_backbone_cannot_serve(dino_backbone, train, changes, message):
    with pytest.raises(DDPError, match=message):
        learn(dino_backbone, task_of(train, ["blue"]), **changes)


def test_the_papers_rates_and_optimiser():
    assert [compute_rate(tiny.settings().train, task, 0.9) for task in (1, 2, 9)] == [5.9e-4, 5.9e-5, 5.9e-5]
    ours, theirs = torch.ones(5), torch.ones(5, requires_grad=True)
    optimizer, reference = Adam({"x": ours}), torch.optim.Adam([theirs], 0.1)
    for gradient in torch.randn(4, 5, generator=torch.Generator().manual_seed(0)):
        optimizer.step({"x": gradient}, 0.1)
        theirs.grad = gradient
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system sets no affinity")
@pytest.mark.parametrize(
    "limit", ["os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", "os.environ['SLURM_CPUS_PER_TASK'] = '1'"]
)
def test_threads_follow_the_processors_of_the_job(limit):
    program = f"import os, torch; torch.set_num_threads(8); {limit}\n"
    program += "from tests import tiny; tiny.runtime(); print(torch.get_num_threads())"
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment).strip() == b"1"
