"""The `paper` recipe trains as the authors' code does."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.compute.batches import Batch
from ddp.features import images as pixels
from ddp.methods.prompts import augment
from ddp.methods.prompts.ablations import prepare_texts
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.objective import Objective
from ddp.methods.prompts.training import Prompts
from ddp.paper import loss as clamped_bce
from ddp.readers.read import read_both_sets
from ddp.sections import PAPERS_TRAINING, BackboneConfig, PromptsConfig
from tests import tiny
from tests.test_training import learn, task_of

PAPER = {"train": PAPERS_TRAINING}
LOSS = partial(clamped_bce.loss, classes_seen=2, config=None)


@pytest.fixture(scope="module")
def train(table):
    return read_both_sets(table, tiny.settings().data)[0]


def first_rows(task, count):
    return replace(task, rows=task.rows[:count], labels=task.labels[:count])


def test_a_later_task_gets_the_steps_of_one_adam_over_the_whole_run(clip_backbone, train):
    """Each task is one batch, so its order does not matter. torch's own Adam holds every class's prompts throughout."""
    changes = PAPER | {"train__epochs": 5, "train__augment": False, "prompts__visual": False, "train__later_lr": 1e-3}
    config = tiny.settings(**changes)
    images = tiny.images(clip_backbone, train.paths, config)
    tasks = [first_rows(task_of(train, [name]), 8) for name in ("blue", "red")]
    bank = Bank()
    starts = []
    for task in tasks:
        method = Prompts(clip_backbone, config.prompts, config.train)
        starts.append(method.draw_start({}, replace(task, images=images, earlier=bank.tasks))["text"])
        bank, _ = learn(clip_backbone, task, bank, **changes)

    prompts = torch.cat(starts).requires_grad_()
    adam = torch.optim.Adam([prompts])
    placement = tiny.placement(clip_backbone, config.prompts)
    for row, (task, rate) in enumerate(zip(tasks, (5.9e-4, 1e-3), strict=True)):
        adam.param_groups[0]["lr"] = rate
        _, features = next(images.load([Batch(task.rows)], tiny.runtime()))
        texts = prepare_texts(clip_backbone.text, task.classes, config.prompts)
        objective = Objective(placement, texts, {"text": prompts.detach()[row : row + 1]}, LOSS, tiny.runtime())
        for _ in range(5):
            prompts.grad = torch.zeros_like(prompts)
            prompts.grad[row] = objective(features.values, torch.tensor(task.labels))[1]["text"][0]
            adam.step()
        np.testing.assert_allclose(bank.arrays["text"][row], prompts[row].detach(), atol=2e-5)
    assert bank.arrays["steps"] == 10
    fresh, _ = learn(clip_backbone, tasks[1], bank.select(["blue"]), **changes, train__one_optimizer=False)
    assert abs(fresh.arrays["text"][1] - bank.arrays["text"][1]).max() > 1e-3


def test_the_loss_clamps_the_probability():
    margins = torch.tensor([-20, -14, -13, 0, 5, 20], dtype=torch.float64, requires_grad=True)
    for present, sign in ((True, 1), (False, -1)):
        found = LOSS(sign * margins, torch.tensor(present))
        expected = -margins.sigmoid().clamp(min=1e-6).log()
        torch.testing.assert_close(found, expected)
        (gradient,) = torch.autograd.grad(found.sum(), margins)
        assert gradient[:3].tolist() == pytest.approx([0, 0, -1], abs=1e-5)


@pytest.mark.parametrize(("images", "read", "steps"), [(19, 16, 2), (16, 16, 2), (5, 5, 1)])
def test_only_a_task_smaller_than_a_batch_keeps_a_partial_one(clip_backbone, train, monkeypatch, images, read, steps):
    opened = []
    read_image = pixels.read_image
    monkeypatch.setattr(pixels, "read_image", lambda path, shrink: opened.append(path) or read_image(path, shrink))
    bank, losses = learn(clip_backbone, first_rows(task_of(train, train.classes), images), **PAPER, train__epochs=3)
    assert (len(opened), len(set(opened[:read])), bank.arrays["steps"]) == (3 * read, read, 3 * steps)
    assert len(set(opened)) > read or images == read  # each epoch leaves out other images
    assert all(map(math.isfinite, losses))


def test_each_operation_is_drawn_alike_and_applied_half_the_time(monkeypatch):
    applied = []

    def note(name):
        return lambda image, strength: applied.append((name, round(9 * strength, 6))) or image

    monkeypatch.setattr(augment, "OPERATIONS", {name: note(name) for name in augment.OPERATIONS})
    black = Image.new("RGB", (224, 224))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        painted = [np.asarray(augment.augment(black, 224)).any(-1).sum() for _ in range(1500)]
    names, strengths = map(Counter, zip(*applied, strict=True))
    assert len(applied) == pytest.approx(1500, rel=0.06)
    assert list(names.values()) == pytest.approx([100] * 15, abs=35)
    assert sorted(strengths) == list(range(1, 10))
    assert (max(painted), min(painted) >= 23 * 23) == (45 * 45, True)


def test_the_operations_at_full_strength():
    def apply(name, values):
        return np.asarray(augment.OPERATIONS[name](Image.fromarray(values), 1))

    black = np.zeros((224, 224, 3), np.uint8)
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (4, 256, 3)).copy()
    for name, share in {"translate x": 150 / 331, "translate y": 150 / 331, "shear x": 0.15, "shear y": 0.15}.items():
        assert (apply(name, black) == 128).mean() == pytest.approx(share, abs=0.01)
    assert (apply("rotate", black) == 128).mean() == pytest.approx(2 / math.sqrt(3) - 1, abs=0.01)  # at 30°
    assert 10 * 10 <= (apply("cut-out", black) == 128).sum() / 3 <= 20 * 20
    assert (apply("posterize", ramp) == ramp // 16 * 16).all()
    assert (apply("solarize", ramp) == 255 - ramp).all()
    assert apply("brightness", black + 100).mean() in (pytest.approx(10, abs=1), pytest.approx(190, abs=1))


def test_one_step_equals_the_authors_on_clip(shared, real):
    file = shared / "data" / "ddp_reference_step.safetensors"
    if not file.exists():
        pytest.skip("the authors' step is absent from ../shared")
    try:
        checkpoint = load_checkpoint(BackboneConfig(name="clip-b16"))
    except DDPError as error:
        pytest.skip(f"CLIP is absent: {error}")
    theirs = load_file(file)
    runtime = tiny.runtime()
    backbone = Backbone(checkpoint, runtime.device, torch.float32)
    placement = tiny.placement(backbone, PromptsConfig())
    folder = real("voc2007_trainval") / "VOCdevkit/VOC2007/JPEGImages"
    paths = [folder / f"{number:06}.jpg" for number in (177, 222, 21, 36)]
    features = placement.encoder.features(pixels.Pixels(paths, 224).read(Batch(range(4))))
    classes = ["diningtable", "dog"]
    texts = prepare_texts(backbone.exact_text, classes, placement.config)
    prompts = {name: theirs[name] for name in ("text", "visual")}

    arrays = {"vectors": texts.encode_each(prompts["text"]).numpy(), "visual": prompts["visual"].numpy()}
    similarities, _ = BankScorer(placement, Bank([classes], arrays), runtime)(features)
    torch.testing.assert_close(similarities, theirs["similarities"], atol=1e-4, rtol=0)
    loss, gradients = Objective(placement, texts, prompts, LOSS, runtime)(features.values, theirs["labels"])
    assert float(loss) == pytest.approx(float(theirs["loss"]), abs=1e-4)
    for name, gradient in gradients.items():
        expected = theirs[f"{name}_gradient"]
        assert (gradient - expected).norm() / expected.norm() < 1e-4
