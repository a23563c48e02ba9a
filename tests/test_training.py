from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from ddp.base.errors import DDPError
from ddp.compute.batches import Order, Pixels, TaskData
from ddp.compute.optimizers import Adam
from ddp.compute.token_cache import BLOCK, write_cache
from ddp.features.encoder import Encoder
from ddp.methods.prompts.augment import augment
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.text import text_tower
from ddp.methods.prompts.training import learn_task, rate, starting_point
from ddp.readers.read import both_sets
from tests import tiny


@pytest.fixture(scope="module")
def train(table):
    return both_sets(table, tiny.settings().data)[0]


def task_of(train, classes):
    chosen = train.columns(classes)
    rows = np.flatnonzero((chosen.labels == 1).any(1)).tolist()
    return TaskData(classes, Pixels(train.paths, tiny.SIZE, augment), rows, chosen.labels[rows])


def learn(backbone, task, bank=None, checkpoint=None, workers=0, **changes):
    config = tiny.settings(**{"train__epochs": 2} | changes)
    return learn_task(backbone, bank or Bank(), task, config, tiny.runtime(workers=workers), checkpoint)


def same(first, second):
    return first.arrays.keys() == second.arrays.keys() and all(
        array.tobytes() == second.arrays[name].tobytes() for name, array in first.arrays.items()
    )


@dataclass
class Failing:
    """Fails once it has given `left` batches."""

    source: Pixels
    left: int

    def read(self, order):
        self.left -= 1
        if self.left < 0:
            raise KeyboardInterrupt
        return self.source.read(order)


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


def test_an_interrupted_task_resumes_to_the_same_prompts(clip_backbone, train, tmp_path):
    task, checkpoint = task_of(train, ["blue", "green"]), tmp_path / "epoch"
    steps = -(-len(task.rows) // 8)
    with pytest.raises(KeyboardInterrupt):
        learn(clip_backbone, replace(task, source=Failing(task.source, steps + 1)), None, checkpoint, train__epochs=3)
    resumed = learn(
        clip_backbone, replace(task, source=Failing(task.source, 2 * steps)), None, checkpoint, train__epochs=3
    )
    whole = learn(clip_backbone, task, train__epochs=3)
    assert same(resumed[0], whole[0])
    assert resumed[1] == whole[1]


def test_training_separates_the_classes_with_a_last_batch_of_one(dino_backbone, train):
    task = task_of(train, train.classes)
    changes = {"train__epochs": 12, "train__batch_size": 6, "train__lr": 5e-3, "train__augment": False}
    bank, losses = learn(dino_backbone, task, **changes)
    assert len(task.rows) % 6 == 1
    assert losses[-1] < losses[0] / 3
    s = score_rows(
        Encoder(dino_backbone.image, tiny.settings().prompts, False), bank, task.source, task.rows, tiny.runtime()
    )
    assert ((s[..., 0] > s[..., 1]) == task.labels).mean() > 0.95


def test_unknown_labels_stay_out_of_the_loss(dino_backbone, train):
    task = task_of(train, ["blue", "green"])
    task.labels[:, 1] = -1
    short, long = (learn(dino_backbone, task, train__epochs=epochs)[0] for epochs in (1, 2))
    assert same(short.select(["green"]), long.select(["green"]))
    assert not same(short.select(["blue"]), long.select(["blue"]))


def test_a_loss_that_is_not_finite(clip_backbone, train):
    with pytest.raises(DDPError, match=r"task 1 is not finite at step \d"):
        learn(clip_backbone, task_of(train, ["blue", "green"]), train__lr=1e30)


@pytest.mark.parametrize(("sharing", "owners", "moves"), [("task", 2, False), ("global", 1, True)])
@pytest.mark.parametrize("backbone", ["clip_backbone", "dino_backbone"])
def test_shared_prompts(request, backbone, train, sharing, owners, moves):
    backbone, changes = request.getfixturevalue(backbone), {"prompts__sharing": sharing, "train__later_lr": 1e-2}
    first, _ = learn(backbone, task := task_of(train, ["blue", "green"]), **changes)
    second, _ = learn(backbone, task_of(train, ["red", "yellow"]), first, **changes)
    encoder = Encoder(backbone.image, tiny.settings(**changes).prompts, True)
    before, after = (score_rows(encoder, bank, task.source, range(4), tiny.runtime()) for bank in (first, second))
    assert (len(second.arrays["visual"]), len(second.arrays["vectors"])) == (owners, 4)
    assert (abs(after[:, :2] - before).max() > 1e-3) == moves
    assert second.changed == (second.classes if moves else ["red", "yellow"])
    np.testing.assert_allclose(
        score_rows(encoder, second.select(["red"]), task.source, range(4), tiny.runtime()), after[:, 2:3], atol=1e-4
    )


def start(backbone, task, **changes):
    config = tiny.settings(**changes)
    encoder = Encoder(backbone.image, config.prompts, True)
    return starting_point(encoder, text_tower(backbone, config), Bank(), task, config.train, tiny.runtime(), None)


def test_starting_points(clip_backbone, dino_backbone, train):
    task = task_of(train, ["blue", "green"])
    assert [float(value.std()) for value in start(clip_backbone, task).values()] == pytest.approx([0.02, 0.02], rel=0.1)
    words = clip_backbone.text_tower("test").words("a photo without a")
    assert torch.equal(start(clip_backbone, task, prompts__text_init="phrase")["text"][1, 1, -4:], words)

    tower, visual = dino_backbone.image, start(dino_backbone, task)["visual"]
    mean = tower.blocks[0](tower.embed(task.source.read(Order(task.rows))))[:, 1:].mean((0, 1))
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
    assert [rate(tiny.settings().train, task, 0.9) for task in (1, 2, 9)] == [5.9e-4, 5.9e-5, 5.9e-5]
    ours, theirs = torch.ones(5), torch.ones(5, requires_grad=True)
    optimizer, reference = Adam({"x": ours}), torch.optim.Adam([theirs], 0.1)
    for gradient in torch.randn(4, 5, generator=torch.Generator().manual_seed(0)):
        optimizer.step({"x": gradient}, 0.1)
        theirs.grad = gradient
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


def test_an_interrupted_encoding_resumes(dino_backbone, train, tmp_path):
    encoder, source = Encoder(dino_backbone.image, tiny.settings().prompts, False), Pixels(train.paths * 4, tiny.SIZE)
    count, runtime = len(source.paths), tiny.runtime()
    arguments = ((count, *encoder.shape), tmp_path / "tokens.npy", tmp_path / "draft", runtime)
    with pytest.raises(KeyboardInterrupt):
        write_cache(encoder.features, Failing(source, BLOCK // 8 + 2), *arguments)
    assert not (tmp_path / "tokens.npy").exists()
    cache = write_cache(encoder.features, Failing(source, -(-(count - BLOCK) // 8)), *arguments)
    tokens = cache.read(everything := Order(range(count)))
    assert tokens.dtype == torch.float16
    torch.testing.assert_close(tokens.float(), encoder.features(source.read(everything)), atol=1e-3, rtol=2e-3)


def test_a_cache_too_large_for_the_disk(tmp_path):
    with pytest.raises(DDPError, match=r"needs .* GB more"):
        write_cache(None, None, (100, 10**7, 10**6), tmp_path / "tokens.npy", tmp_path / "draft", tiny.runtime())
