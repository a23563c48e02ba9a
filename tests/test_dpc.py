"""DPC's invariants, and its learners against open_clip and torch."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import softmax

from benchmarks import literal
from ddp.compute.batches import Batch
from ddp.compute.parameters import Sgd
from ddp.features import images as pixels_module
from ddp.methods.dpc import parallel as parallel_module
from ddp.methods.dpc.config import KINDS, DpcConfig, Schedule
from ddp.methods.dpc.evaluation import GroupScorer
from ddp.methods.dpc.fitting import Run, compute_rate, fit, open_pixels, weigh_epochs
from ddp.methods.dpc.learners import build_prompts, clone, prepare_classes, start_learner
from ddp.methods.dpc.losses import consistency, contrastive
from ddp.methods.dpc.model import Classes, encode_images
from ddp.methods.dpc.parallel import choose_negatives, train_parallel
from ddp.methods.dpc.protocol import Group, Pool, draw_shots, split_classes
from ddp.methods.dpc.tuning import Tuned, distil, tune
from ddp.readers.single_label import read_labelled
from tests import tiny

CPU = torch.device("cpu")


def run(epochs=3, batch_size=4, lr=0.002, checkpoint=None):
    return Run("test", Schedule(lr, epochs, batch_size), 1, tiny.runtime(), checkpoint)


def equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("single")
    for split, count in (("train", 5), ("test", 3)):
        for number, names in enumerate(
            [["blue"], ["green"], ["red"], ["yellow"], ["blue", "red"], ["green", "yellow"]]
        ):
            (folder := root / split / f"{number} {'_'.join(names)}").mkdir(parents=True)
            for index in range(count):
                tiny.picture(names, 100 * count + index).save(folder / f"{index}.png")
    labelled = read_labelled(root)
    split, pools = split_classes(DpcConfig(), labelled, [])
    return split.groups, pools["base"], draw_shots(labelled.train, 3, 4, seed=1)


class Trained:
    def __init__(self, learner, backbone, teacher_backbone, data):
        self.groups, pool, self.shots = data
        self.config, self.names = DpcConfig().updated({"learner.name": learner}), self.groups["base"].classes
        self.teacher = None
        if learner == "promptkd":
            self.teacher = Tuned(
                teacher_backbone,
                tune(KINDS["promptsrc"], teacher_backbone, self.names, self.shots, self.config, run())[0],
            )
            parameters, self.losses = distil(backbone, self.teacher, pool, self.config, run(6, 10, lr=1e-5))
        else:
            parameters, self.losses = tune(KINDS[learner], backbone, self.names, self.shots, self.config, run(8, 12))
        self.tuned = Tuned(backbone, parameters)

    def parallel(self, how=None, **changes):
        config = self.config.updated(changes)
        return train_parallel(self.tuned, self.teacher, self.names, self.shots, self.shots, config, how or run(2, 2))[0]

    def scorer(self, group, tuned, parallel):
        backbones = self.tuned.backbone, (self.teacher or self.tuned).backbone
        return GroupScorer(
            self.config.kind,
            *backbones,
            self.groups[group],
            group == "base",
            tuned,
            parallel,
            tiny.runtime(),
            {},
        )


@pytest.fixture(scope="module", params=["coop", "maple", "promptsrc", "promptkd"])
def trained(request, clip_backbone, data, tmp_path_factory):
    teacher = None
    if request.param == "promptkd":  # of another width and image size
        config = tiny.CLIP | {"embed_dim": 40, "vision_cfg": tiny.CLIP["vision_cfg"] | {"image_size": 48}}
        tiny.write_clip(folder := tmp_path_factory.mktemp("teacher"), 1, config)
        teacher = tiny.backbone(f"local-dir:{folder}")
    return Trained(request.param, clip_backbone, teacher, data)


def test_each_learners_loss_falls(trained):
    assert trained.losses[-1] < trained.losses[0]


@pytest.mark.parametrize("learner", list(KINDS))
def test_each_learner_and_its_parallel_prompt_train_on_siglip(learner, siglip_backbone, data):
    trained = Trained(learner, siglip_backbone, siglip_backbone, data)
    assert trained.losses[-1] < trained.losses[0]
    tuned = trained.tuned.parameters
    scorer = trained.scorer("base", tuned, trained.parallel())
    assert (scorer.cosines(1.0) != scorer.cosines(0.0)).any()


def test_the_weights_ends_are_exact_and_the_originals_untouched(trained):
    tuned, backbone = trained.tuned.parameters, trained.tuned.backbone
    before, weights = clone(tuned, CPU), clone(backbone.checkpoint.weights, CPU)
    parallel = trained.parallel()
    assert equal(tuned, before)
    assert equal(backbone.checkpoint.weights, weights)
    assert all(not torch.equal(parallel[name], tuned[name]) for name in tuned)
    for group in ("base", "new"):
        learner = trained.scorer(group, tuned, tuned).cosines(0.0)
        assert (trained.scorer(group, tuned, parallel).cosines(0.0) == learner).all()
        assert all((trained.scorer(group, tuned, before).cosines(weight) == learner).all() for weight in (0.2, 1.0))
    at_one = trained.scorer("base", tuned, parallel).cosines(1.0)
    assert (at_one == trained.scorer("base", parallel, parallel).cosines(0.0)).all()
    assert (at_one != trained.scorer("base", tuned, tuned).cosines(0.0)).any()


def test_it_reads_only_the_shots_and_samples_alike_whatever_the_parallel_prompt(trained, monkeypatch):
    opened, texts, read_image = [], [], pixels_module.read_image
    sentences = (tower := (trained.teacher or trained.tuned).backbone.text).sentences
    monkeypatch.setattr(
        pixels_module, "read_image", lambda path, shrink: opened.append(path) or read_image(path, shrink)
    )
    monkeypatch.setattr(tower, "sentences", lambda given, context: texts.extend(given) or sentences(given, context))
    slow, first = trained.parallel(run(2, 1, lr=1e-6)), list(opened)
    opened.clear()
    assert not equal(slow, trained.parallel(run(2, 1, lr=1e-2)))
    assert opened == first
    assert set(opened) <= {Path(path) for path, _ in trained.shots}
    assert all(any(name in text for name in trained.names) for text in texts)


def test_the_released_reading_speeds_only_the_first_text_prompt(clip_backbone, data):
    trained = Trained("maple", clip_backbone, None, data)
    start = trained.tuned.parameters
    paper, released = (trained.parallel(run(1, 12), **{"parallel.reading": name}) for name in ("paper", "released"))
    moves = [float((result["text_first"] - start["text_first"]).norm()) for result in (released, paper)]
    assert moves[0] / moves[1] == pytest.approx(25, rel=0.02)
    assert torch.equal(paper["text_deep"], released["text_deep"])


def test_an_interrupted_run_resumes(trained, tmp_path, monkeypatch):
    def failing(similarities):
        calls.append(1)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return contrastive(similarities)

    calls, how = [], run(2, 2, checkpoint=tmp_path / "epoch")
    monkeypatch.setattr(parallel_module, "contrastive", failing)
    with pytest.raises(KeyboardInterrupt):
        trained.parallel(how)
    resumed = trained.parallel(how)
    assert len(calls) == 8 + 6
    assert equal(resumed, trained.parallel(replace(how, checkpoint=None)))


@given(classes=st.integers(1, 40), anchors=st.integers(1, 6), top=st.integers(1, 9), seed=st.integers(0, 999))
def test_negatives_are_distinct_and_bounded(classes, anchors, top, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=anchors).tolist()
    negatives = choose_negatives(random.random((anchors, classes)), labels, top, random)
    assert len(set(negatives) - set(labels)) == len(negatives)
    assert min(2 * anchors, classes - len(set(labels))) <= len(negatives) <= anchors * max(top, 3) - anchors


def test_a_discarded_negative_is_not_replaced_by_a_lower_rank():
    logits = -np.array([np.argsort([0, 1, 2, 3, 4, 5, 6, 7]), np.argsort([2, 5, 6, 7, 4, 1, 0, 3])])
    assert choose_negatives(logits, [0, 1], 4, np.random.default_rng(0)) == [2, 3, 5, 6]


def test_filtered_text_features(clip_backbone):
    prompts = build_prompts(start_learner(KINDS["maple"], clip_backbone, 9, 1))
    classes, chosen = (
        prepare_classes(KINDS["maple"], clip_backbone, ["cat", "hair drier", "dog"]),
        torch.tensor([2, 0, 2]),
    )
    torch.testing.assert_close(classes.features(prompts, chosen), classes.features(prompts)[chosen])


def test_the_contrastive_loss():
    s, order = torch.randn(5, 5, generator=torch.Generator().manual_seed(0)), [3, 1, 4, 0, 2]
    expected = (
        -sum(
            math.log(s[i, i].exp() / s[i].exp().sum()) + math.log(s[i, i].exp() / s[:, i].exp().sum()) for i in range(5)
        )
        / 10
    )
    assert [float(contrastive(x)) for x in (s, s.T, s[order][:, order])] == pytest.approx([expected] * 3)
    assert float(contrastive(torch.full((5, 5), 3.0))) == pytest.approx(math.log(5))


def test_real_words_reproduce_zero_shot_clip(clip, clip_backbone):
    names, pixels, spec = ["hot_dog", "cat"], tiny.pixels(3), clip_backbone.spec
    expected = clip.encode_text(open_clip.tokenize(["a photo of a hot dog.", "a photo of a cat."]), normalize=True)
    torch.testing.assert_close(Classes(clip_backbone, names, "a photo of a {}.").features({}), expected)
    for learner in ("maple", "promptsrc"):
        prompts = build_prompts(start_learner(KINDS[learner], clip_backbone, 1, 1))
        torch.testing.assert_close(prepare_classes(KINDS[learner], clip_backbone, names).features(prompts), expected)
    v = clip.encode_image(literal.normalised(pixels, spec.mean, spec.std), normalize=True)
    torch.testing.assert_close(encode_images(clip_backbone.image, pixels, {}), v)


def test_deep_visual_prompts_against_open_clips_blocks(clip, clip_backbone):
    vit, pixels, spec = clip.visual, tiny.pixels(2), clip_backbone.spec
    visual = start_learner(KINDS["promptsrc"], clip_backbone, 3, 1)["visual"]
    x = torch.cat(
        [vit._embeds(literal.normalised(pixels, spec.mean, spec.std)), vit.ln_pre(visual[0]).expand(2, -1, -1)], 1
    )
    for index, block in enumerate(vit.transformer.resblocks):
        if index in (1, 2):
            x[:, -4:] = visual[index]
        x = block(x)
    expected = torch.nn.functional.normalize(vit.ln_post(x[:, 0]) @ vit.proj, dim=-1)
    torch.testing.assert_close(encode_images(clip_backbone.image, pixels, {"visual": visual}), expected)


def test_deep_text_prompts_against_open_clips_blocks(clip, clip_backbone):
    prompts = torch.randn(2, 4, 32, generator=torch.Generator().manual_seed(0))
    ids = open_clip.tokenize(["X X X X cat.", "X X X X hair drier."])
    x = clip.token_embedding(ids)
    x[:, 1:5] = prompts[0]
    first, second = clip.transformer.resblocks
    x = first(x + clip.positional_embedding, attn_mask=clip.attn_mask)
    x[:, 1:5] = prompts[1]
    x = clip.ln_final(second(x, attn_mask=clip.attn_mask))[[0, 1], ids.argmax(1)] @ clip.text_projection
    found = prepare_classes(KINDS["promptsrc"], clip_backbone, ["cat", "hair_drier"]).features({"text": prompts})
    torch.testing.assert_close(found, torch.nn.functional.normalize(x, dim=-1))


def test_maples_visual_prompts_are_each_blocks_map_of_its_text(clip_backbone):
    values = start_learner(KINDS["maple"], clip_backbone, 3, 1)
    assert torch.equal(values["map_weight"][1], values["map_weight"][2])
    values["map_weight"][2] *= -2
    texts = [values["text_first"], *values["text_deep"]]
    for block, visual in enumerate(build_prompts(values)["visual"]):
        layer = torch.nn.Linear(32, 64)
        layer.load_state_dict({"weight": values["map_weight"][block], "bias": values["map_bias"][block]})
        torch.testing.assert_close(visual, layer(texts[block]))
    assert block == 2


def test_promptsrcs_terms_have_their_weights():
    random = np.random.default_rng(0)
    (v, plain_v), (t, plain_t) = random.normal(size=(2, 3, 8)), random.normal(size=(2, 5, 8))
    p, q = softmax(0.5 * plain_v @ plain_t.T, 1), softmax(0.5 * v @ t.T, 1)
    expected = 25 * abs(t - plain_t).mean() + 10 * abs(v - plain_v).mean() + (p * np.log(p / q)).sum() / (3 * 5)
    assert float(consistency(*map(torch.from_numpy, (v, t, plain_v, plain_t)), 0.5)) == pytest.approx(expected)


def test_aggregation_is_the_gaussian_mean_of_the_epochs_snapshots(data):
    seen = []

    def loss(prompts, *_):
        seen.append(float(prompts["x"].detach()))
        return prompts["x"].sum()

    def train(aggregation):
        return float(fit({"x": torch.ones(1)}, loss, open_pixels(data[2], 8), run(4, 12, lr=0.5), aggregation)[0]["x"])

    last = train(None)
    snapshots = [*seen[1:], last]  # one step an epoch
    weights = np.exp(-((np.arange(1, 5) - 3) ** 2) / 2)
    assert train((3, 1)) == pytest.approx(weights @ snapshots / weights.sum(), abs=1e-5)
    assert np.ptp(snapshots) > 1


def test_aggregation_follows_a_longer_run():
    assert [DpcConfig().aggregation(epochs) for epochs in (5, 20, 100)] == [(15, 1), (15, 1), (75, 5)]
    weights = weigh_epochs(100, *DpcConfig().aggregation(100))
    assert sum(weights[60:90]) > 0.99


def test_the_optimiser_and_its_schedule():
    assert [compute_rate(Schedule(0.002, 20, 32), epoch) for epoch in (1, 2, 12)] == pytest.approx([1e-5, 0.002, 0.001])
    ours, theirs = torch.ones(5), torch.ones(5, requires_grad=True)
    optimizer, reference = Sgd({"x": ours}, {"x": (2, 5e-4)}), torch.optim.SGD([theirs], 0.2, 0.9, weight_decay=5e-4)
    for gradient in torch.randn(4, 5, generator=torch.Generator().manual_seed(0)):
        optimizer.step({"x": gradient}, 0.1)
        theirs.grad = gradient
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.parametrize("trained", ["promptkd"], indirect=True)
def test_each_projector_predicts_with_the_statistics_of_its_final_weights(trained, data):
    tower = trained.tuned.backbone.image
    _, pool, _ = data
    for parameters, examples in ((trained.tuned.parameters, pool.train), (trained.parallel(), trained.shots)):
        prompts = build_prompts(parameters)
        pixels = open_pixels(examples, tower.size).read(Batch(range(len(examples))))
        predicted = encode_images(tower, pixels, prompts)
        torch.testing.assert_close(predicted, encode_images(tower, pixels, prompts, training=True), atol=1e-3, rtol=0)


def test_the_student_learns_new_classes_from_its_teacher_without_labels(clip_backbone, tmp_path):
    colours = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0), "yellow": (255, 255, 0)}
    known = torch.tensor(list(colours.values()), dtype=torch.float32)

    class ByColour(Tuned):  # a random CLIP would have nothing to teach
        def classifier(self, kind, names):
            return lambda pixels: (None, -torch.cdist(pixels.float().mean((1, 2)), known) / 50)

    random = np.random.default_rng(0)
    examples = [(str(tmp_path / f"{number}.png"), number % 4) for number in range(60)]
    for path, label in examples:
        noisy = random.normal(known[label], 40, (32, 32, 3)).clip(0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(path)
    pool = Pool(name="colours", classes=list(colours), train=[(path, 0) for path, _ in examples[:40]])
    config = DpcConfig().updated({"learner.name": "promptkd"})
    teacher = ByColour(clip_backbone, start_learner(KINDS["promptsrc"], clip_backbone, config.depth, 1))
    student, _ = distil(clip_backbone, teacher, pool, config, run(8, 10, lr=1e-4))

    test = [(path, label - 2) for path, label in examples[40:] if label >= 2]
    new = Group(classes=["red", "yellow"], template="{}", test=test)
    scorer = GroupScorer(config.kind, clip_backbone, clip_backbone, new, False, student, student, tiny.runtime(), {})
    assert scorer.accuracy(0.0) == 100 > scorer.accuracy(None)
