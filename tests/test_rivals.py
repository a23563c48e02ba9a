"""The four rivals, against literal computations on open_clip's own transformer, one image at a time."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.scenario import learn_all
from ddp import extensions
from ddp.base.errors import DDPError
from ddp.compute.batches import Batch
from ddp.config import Config
from ddp.data.scenario import split_tasks
from ddp.decide.metrics import Ranking
from ddp.features.crops import crop_and_flip
from ddp.features.encoder import Encoder
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.methods.rivals import dualprompt
from ddp.methods.rivals.prompted import compute_rate
from ddp.methods.task import Task, build_task
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig, ScenarioConfig
from tests import tiny

RIVALS = ["l2p", "dualprompt", "coda", "multilane"]
QUICK = {"epochs": 1, "batch_size": 8, "augment": False}


def open_method(name, backbone, **changes):
    return extensions.load("methods", name).Method(Config().section("methods", name).updated(changes), backbone)


class World:
    def __init__(self, table, backbone):
        self.backbone = backbone
        self.train, self.held = read_both_sets(table, DataConfig())
        self.split = split_tasks(ScenarioConfig(increment=2, tasks={"t1": "t0", "t2": "t1"}), self.train, self.held)
        paths = self.train.paths + self.held.paths
        self.images = Images(Extractor(Encoder(backbone.image, 0, False), tiny.runtime()), paths, augment=crop_and_flip)
        self.test = next(self.images.load([Batch(list(range(len(self.train), len(paths))))], tiny.runtime()))[1]

    def task(self, name):
        return build_task(self.split, name, self.train, self.images)

    def learn(self, name, **changes):
        return learn_all(open_method(name, self.backbone, **QUICK | changes), self.split, self.train, self.images)


@pytest.fixture(scope="module")
def world(table, dino_backbone):
    return World(table, dino_backbone)


class Literal:
    """`p` has a method's parameters. Each function named for a method gives one image's logits, and its penalty."""

    def __init__(self, backbone):
        self.vit = tiny.as_open_clip(backbone)
        self.blocks = self.vit.transformer.resblocks

    def embed(self, pixels):
        patches = self.vit.conv1((pixels.permute(2, 0, 1) / 255 - 0.5) / 0.25).flatten(1).T
        return torch.cat([self.vit.class_embedding[None], patches]) + self.vit.positional_embedding

    def attend(self, block, x, prefix=None):
        q, k, v = (x @ block.attn.in_proj_weight.T + block.attn.in_proj_bias).split(64, 1)
        if prefix is not None:
            k = torch.cat([prefix[:, :64], k])
            v = torch.cat([prefix[:, 64:], v])
        heads = [(q[:, h] @ k[:, h].T / math.sqrt(32)).softmax(1) @ v[:, h] for h in (slice(0, 32), slice(32, 64))]
        return block.ls_1(block.attn.out_proj(torch.cat(heads, 1)))

    def feed(self, block, u):
        return u + block.ls_2(block.mlp(block.ln_2(u)))

    def run(self, x, prefixes=()):
        for index, block in enumerate(self.blocks):
            prefix = prefixes[index] if index < len(prefixes) else None
            x = self.feed(block, x + self.attend(block, block.ln_1(x), prefix))
        return self.vit.ln_post(x)

    def l2p(self, p, x, training):
        cosines = F.cosine_similarity(self.run(x)[:1], p["keys"])
        chosen = cosines.argsort(descending=True)[:5]
        tokens = [token + self.vit.positional_embedding[0] for row in chosen for token in p["prompts"][row]]
        outputs = self.run(torch.cat([x[:1], torch.stack(tokens), x[1:]]))
        return p["task.head"] @ outputs[1:26].mean(0) + p["task.bias"], -0.1 * cosines[chosen].sum()

    def dualprompt(self, p, x, training):
        cosines = F.cosine_similarity(self.run(x)[:1], p["task.keys"])
        task = -1 if training else cosines.argmax()
        output = self.run(x, [*p["general"], *p["task.experts"][task]])[0]
        return p["task.head"] @ output + p["task.bias"], -cosines[task]

    def coda(self, p, x, training):
        q = self.run(x)[0]
        prefixes = []
        penalty = 0
        for block in range(5):
            P, K, A = (p[f"task.{name}"][:, block] for name in "PKA")
            prefixes.append(sum(F.cosine_similarity(q * A[m], K[m], 0) * P[m] for m in range(len(P))).view(4, 128))
            penalty += sum(((M @ M.T - torch.eye(len(M))) ** 2).mean() for M in (P, K, A))
        return p["task.head"] @ self.run(x, prefixes)[0] + p["task.bias"], 0.1 * penalty

    def multilane(self, p, image, training):
        logits = []
        for lane, (S, prefixes) in enumerate(zip(p["task.selectors"], p["task.prefixes"], strict=True)):
            c = self.vit.class_embedding[None]
            X = image
            for index, block in enumerate(self.blocks):
                Z = (block.ln_1(S) @ block.ln_1(X).T / math.sqrt(64)).softmax(1) @ block.ln_1(X)
                c = c + self.attend(block, torch.cat([block.ln_1(c), Z]), prefixes[index] if index < 5 else None)[:1]
                S = S + block.ln_1(S)
                c = self.feed(block, c)
                S = self.feed(block, S)
                X = block(X[None])[0]
            c = self.vit.ln_post(c[0])
            own = slice(2 * lane, 2 * lane + 2)
            logits.append(p["task.head"][own] @ (c / c.norm()) + p["task.bias"][own])
        return torch.cat(logits), 0


@pytest.mark.parametrize("name", RIVALS)
def test_scores_loss_and_gradients_against_a_literal_computation(world, name):
    """The literal one sees one image at a time, so no score depends on the batch."""
    method = open_method(name, world.backbone, **QUICK, **{"orthogonality": 0.1} if name == "coda" else {})
    literal = Literal(world.backbone)
    earlier = {key: torch.tensor(value) for key, value in method.learn({}, world.task("t1")).state.items()}
    trained = method.start_all(earlier, world.task("t2"))
    generator = torch.Generator().manual_seed(0)
    trained = {key: value + 0.3 * torch.randn(value.shape, generator=generator) for key, value in trained.items()}
    if name == "dualprompt":  # so that the images differ in their experts
        earlier["task.keys"], trained["task.keys"] = world.test.tokens.summary[:2].clone().split(1)
    trained = {key: value.requires_grad_() for key, value in trained.items()}
    every = {key: torch.cat([earlier[key], value]) if "task." in key else value for key, value in trained.items()}
    batch = world.test.select(slice(4))
    images = [literal.embed(pixels) for pixels in batch.pixels]

    state = {key: value.numpy(force=True) for key, value in every.items()} | {"owners": np.array([0, 0, 1, 1])}
    expected = torch.stack([getattr(literal, name)(every, x, False)[0] for x in images]).detach()
    torch.testing.assert_close(method.scorer(state, tiny.runtime())(batch), expected - math.log(4), atol=2e-4, rtol=0)

    labels = torch.tensor([[1, 0], [0, 1], [1, -1], [0, 0]])
    expected_loss = 0
    for x, truth in zip(images, labels, strict=True):
        logits, penalty = getattr(literal, name)(every, x, True)
        chances = torch.where(truth == 1, logits[2:].sigmoid(), (-logits[2:]).sigmoid())
        expected_loss += penalty - chances[truth >= 0].log().sum() / 2
    loss = method.compute_loss(earlier, trained, batch, labels)
    torch.testing.assert_close(loss, expected_loss, atol=1e-3, rtol=0)
    gradients = [torch.autograd.grad(value, list(trained.values())) for value in (loss, expected_loss)]
    for found, wanted in zip(*gradients, strict=True):
        assert (found - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize(
    ("name", "tasks", "classes", "count"),
    [
        ("l2p", 5, 20, 61_460),
        ("l2p", 8, 80, 107_600),
        ("dualprompt", 5, 20, 149_780),
        ("dualprompt", 8, 80, 267_344),
        ("coda", 5, 20, 3_855_380),
        ("coda", 8, 80, 3_901_520 - 4 * 5 * 10 * 768),  # the authors' pool holds four components that no task uses
        ("multilane", 5, 20, 437_780),
        ("multilane", 8, 80, 1_413_200),
    ],
)
def test_the_number_of_parameters_on_vit_b(name, tasks, classes, count):
    backbone = SimpleNamespace(image=SimpleNamespace(width=768, output_width=768, blocks=range(12)))
    method = open_method(name, backbone, **{"length": 20} if (name, classes) == ("multilane", 80) else {})
    own = ["a class"] * (classes // tasks)
    state = {}
    for done in range(tasks):
        new = method.start_all(state, Task(own, None, [], None, tiny.runtime(), [own] * done, total=tasks))
        state = new | {key: torch.cat([state[key], new[key]]) for key in state if key.startswith("task.")}
    assert sum(value.numel() for value in state.values()) == count


@pytest.mark.parametrize("name", RIVALS)
def test_each_learns_and_leaves_earlier_rows_alone(world, name):
    method = open_method(name, world.backbone, **QUICK | {"epochs": 12, "lr": 0.03})
    first = method.learn({}, world.task("t1"))
    second = method.learn(first.state, world.task("t2"))
    scores = [method.scorer(learned.state, tiny.runtime())(world.test).numpy() for learned in (first, second)]
    labels = world.held.columns(world.split.classes).labels
    assert Ranking(scores[0], labels[:, :2]).ap.mean() > 80 > 100 * labels.mean() * 1.5
    assert first.losses[-1] < first.losses[0]
    for key in first.state.keys() - {"owners"}:
        assert np.array_equal(first.state[key], second.state[key][: len(first.state[key])]) == key.startswith("task.")
    assert np.allclose(scores[0], scores[1][:, :2], atol=1e-5) == (name == "multilane")


def test_codas_components_start_orthonormal_to_each_other_and_to_earlier_ones(world):
    method = open_method("coda", world.backbone, pool=20)
    first = method.start_all({}, world.task("t1"))
    second = method.start_all(first, world.task("t2"))
    for name in ("task.P", "task.K", "task.A"):
        every = torch.cat([first[name], second[name]])[:, 3]
        torch.testing.assert_close(every @ every.T, torch.eye(20), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.parametrize("backbone", ["clip_backbone", "siglip_backbone"])
def test_each_runs_on_the_other_kinds_of_backbone_and_with_crops(table, name, backbone, request):
    world = World(table, request.getfixturevalue(backbone))
    cropped, again, whole = (world.learn(name, augment=augment)[0]["t2"](world.test) for augment in (True, True, False))
    assert cropped.shape == (len(world.held), 4)
    assert torch.equal(cropped, again)
    assert not torch.allclose(cropped, whole)


def test_a_batch_in_chunks_trains_as_a_whole_one(world):
    method = open_method("dualprompt", world.backbone, **QUICK)
    task = world.task("t1")
    whole = method.learn({}, task)
    in_chunks = method.learn({}, replace(task, runtime=replace(task.runtime, memory=1)))
    assert in_chunks.losses == pytest.approx(whole.losses, abs=1e-5)
    np.testing.assert_allclose(in_chunks.state["task.head"], whole.state["task.head"], atol=1e-5)


@pytest.mark.parametrize("spoil", [torch.Tensor.detach, lambda prompt: 0 * prompt])
def test_a_parameter_without_a_gradient_is_an_error(world, spoil):
    class Spoiled(dualprompt.Method):
        def encode(self, parameters, features, training):
            return super().encode(parameters | {"general": spoil(parameters["general"])}, features, training)

    with pytest.raises(DDPError, match="No gradient reaches the parameter general"):
        Spoiled(dualprompt.Config(**QUICK), world.backbone).learn({}, world.task("t1"))


def test_the_schedules_step_each_epoch():
    config = Config()
    assert [compute_rate(config.multilane, epoch) for epoch in (0, 15, 20)] == pytest.approx([0.05, 0.025, 0.0125])
    assert compute_rate(config.coda, 10) == pytest.approx(0.001 / 2**0.5)
    assert compute_rate(config.l2p, 4) == 0.001875


def test_a_log_that_is_no_terminal_gets_a_line_each_epoch(world, caplog):
    caplog.set_level("INFO")
    task = replace(world.task("t2"), method="l2p", earlier=[["a", "b"]])
    losses = open_method("l2p", world.backbone, **QUICK | {"epochs": 2}).learn({}, task).losses
    assert caplog.messages[0].startswith(f"l2p t2: epoch 1 of 2, loss {losses[0]:.4f}, 0:00:0")
    assert caplog.messages[1:] == [f"l2p t2: epoch 2 of 2, loss {losses[1]:.4f}, 0:00:00 left"]
