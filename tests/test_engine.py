"""The engine against the literal method, which runs one whole encoder pass for every prompt."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import literal
from ddp.methods.prompts.ablations import prepare_texts
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.chunks import cut_chunks
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.losses import asymmetric, bce
from ddp.methods.prompts.objective import Objective
from ddp.paper.scorer import compute_margins
from tests import tiny

NAMES = ["cat", "hot dog", "crème brûlée"]
LABELS = torch.tensor([[1, 0, 0], [0, 1, 1], [0, 0, 1], [1, 1, 0], [0, 0, 0]], dtype=torch.int8)
BCE = partial(bce.loss, classes_seen=3, config=None)


def build(backbone, runtime=None, names=NAMES, **prompts):
    config = tiny.settings(**{f"prompts__{key}": value for key, value in prompts.items()}).prompts
    placement, tower = tiny.placement(backbone, config), backbone.text
    lead = (len(names) if config.sharing == "class" else 1, 2 if config.polarity == "both" else 1)
    blocks = (len(placement.blocks),) if config.attach == "prefix" else ()
    shapes = {
        "text": (*lead, config.length, tower.width),
        "visual": (*lead, *blocks, config.length, placement.tower.width),
    }
    random = torch.Generator().manual_seed(1)
    parameters = {
        key: 0.02 * torch.randn(shape, generator=random) for key, shape in shapes.items() if getattr(config, key)
    }
    return Objective(placement, prepare_texts(tower, names, config), parameters, BCE, runtime or tiny.runtime())


def features(objective, pixels):
    return objective.placement.encoder.features(pixels)


def step(objective, pixels, labels=LABELS):
    return objective(features(objective, pixels).values, labels)


def engine_similarities(objective, pixels, names=NAMES):
    arrays = objective.parameters | {"vectors": objective.texts.encode_each(objective.parameters["text"])}
    bank = Bank([names], {key: value.numpy() for key, value in arrays.items()}, objective.placement.config.sharing)
    return BankScorer(objective.placement, bank, objective.runtime)(features(objective, pixels))[0]


def literal_result(clip, spec, objective, pixels, blocks, labels=LABELS, names=NAMES):
    config = objective.placement.config
    leaves = {key: value.clone().requires_grad_() for key, value in objective.parameters.items()}
    each = {key: value.expand(len(names), *value.shape[1:]) for key, value in leaves.items()}
    images, t = literal.normalised(pixels, spec.mean, spec.std), literal.text_features(clip, names, each["text"])
    s = literal.similarities(clip.visual, images, each.get("visual"), t, blocks, config.attach)
    if config.polarity != "both":
        s = torch.cat([s, 0 * s] if config.polarity == "positive" else [0 * s, s], -1)
    loss = literal.loss(s, labels)
    return s.detach(), loss.detach(), dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))


def assert_gradients_match(found, expected):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        assert value.abs().max() > 0
        assert (found[key] - value).abs().max() <= 1e-4 * value.abs().max()


@pytest.mark.parametrize(
    ("prompts", "blocks"),
    [
        ({}, range(1, 6)),
        ({"blocks": "1-3"}, range(3)),
        ({"blocks": "4", "length": 3}, range(3, 4)),
        ({"attach": "prefix", "blocks": "2-5"}, range(1, 5)),
        ({"attach": "input"}, range(0)),
        ({"visual": False}, range(0)),
        ({"sharing": "task"}, range(1, 6)),
        ({"polarity": "positive"}, range(1, 6)),
        ({"polarity": "negative"}, range(1, 6)),
    ],
)
def test_margins_and_gradients_are_the_literal_ones(clip, clip_backbone, prompts, blocks):
    objective, pixels = build(clip_backbone, **prompts), tiny.pixels(5)
    s, loss, gradients = literal_result(clip, clip_backbone.spec, objective, pixels, blocks)
    found = engine_similarities(objective, pixels)
    torch.testing.assert_close(found, s, atol=1e-4, rtol=0)
    torch.testing.assert_close(compute_margins(found), s[..., 0] - s[..., 1], atol=1e-4, rtol=0)
    found_loss, found_gradients = step(objective, pixels)
    torch.testing.assert_close(found_loss, loss, atol=1e-4, rtol=0)
    assert_gradients_match(found_gradients, gradients)


def test_vit_b16_is_exact_and_saves_the_expected_work():
    import open_clip

    backbone, names = tiny.backbone("ViT-B-16-quickgelu:random"), ["cat"]
    clip = open_clip.CLIP(**open_clip.get_model_config("ViT-B-16-quickgelu")).eval().requires_grad_(False)
    clip.load_state_dict(backbone.checkpoint.weights)
    objective, pixels, labels = build(backbone, names=names), tiny.pixels(1, size=224), LABELS[:1, :1]
    s, _, gradients = literal_result(clip, backbone.spec, objective, pixels, range(7, 12), labels, names)
    torch.testing.assert_close(engine_similarities(objective, pixels, names), s, atol=1e-4, rtol=0)
    assert_gradients_match(step(objective, pixels, labels)[1], gradients)

    def values(classes, kind, **prompts):
        return build(backbone, names=["cat"] * classes, **prompts).parameters[kind].numel()

    assert values(20, "text") + values(20, "visual") == 819_200
    assert values(80, "text") + values(80, "visual") == 3_276_800
    # The paper's Tables C.1 and C.3 count the visual prompts, in millions cut to two places.
    assert {values(80, "visual", blocks=blocks) // 10**4 for blocks in ("1-5", "9-11", "1-12")} == {196}
    assert [values(20, "visual", attach=attach) // 10**4 for attach in ("input", "prefix", "interlayer")] == [
        49,
        245,
        49,
    ]


def test_shared_work_is_done_once(clip_backbone):
    def operations(classes):
        bank = Bank(
            [["x"] * classes], {"vectors": np.ones((classes, 2, 48), "f"), "visual": np.ones((classes, 2, 16, 64), "f")}
        )
        scorer = BankScorer(objective.placement, bank, tiny.runtime())
        with FlopCounterMode(display=False) as counter:
            scorer(features(objective, tiny.pixels(2)))
        return counter.get_total_flops()

    objective, tokens, width = build(clip_backbone), 17, 64
    image = 5 * 24 * tokens * width**2 - 6 * tokens * width**2 + 2 * tokens * width * 48 + 2 * tokens * 48
    prefix, attention = 5 * 4 * 16 * width**2, 5 * 4 * tokens * (tokens + 16) * width
    assert 2 * (2 * image + prefix) <= operations(3) - operations(2) <= 2 * (2 * (image + attention) + prefix)


@pytest.mark.parametrize("prompts", [{}, {"sharing": "task"}, {"visual": False}])
def test_chunks_change_no_gradient(clip_backbone, prompts):
    whole, cut = (build(clip_backbone, tiny.runtime(memory_gb=size), **prompts) for size in (1, 1e-6))
    assert (
        len(cut_chunks(whole.placement, 5, 3, whole.runtime, True))
        == 1
        < len(cut_chunks(cut.placement, 5, 3, cut.runtime, True))
    )
    assert_gradients_match(step(cut, tiny.pixels(5))[1], step(whole, tiny.pixels(5))[1])
    torch.testing.assert_close(*(engine_similarities(each, tiny.pixels(5)) for each in (cut, whole)), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("as_convolution", "least"), [(True, 1 / 3), (False, 1 / 4)])
def test_a_chunk_keeps_no_more_than_the_budget(clip_backbone, monkeypatch, as_convolution, least):
    """A convolution also keeps its input, and the budget must hold on processors that take either route."""
    monkeypatch.setattr("ddp.backbone.layers.ONEDNN", as_convolution)
    budget, kept, peaks = 8 * 2**20, {}, []
    objective = build(clip_backbone, replace(tiny.runtime(), memory=budget), names=[f"c{n}" for n in range(12)])
    frozen = {
        value.data_ptr() for tower in (objective.placement.tower, objective.texts.tower) for value in tower.buffers()
    }

    def keep(value):
        if (storage := value.untyped_storage()).data_ptr() not in frozen:
            kept[storage.data_ptr()] = storage.nbytes()
        return value

    def use(value):
        peaks.append(sum(kept.values()))
        kept.clear()
        return value

    with torch.autograd.graph.saved_tensors_hooks(keep, use):
        step(objective, tiny.pixels(4), torch.ones(4, 12, dtype=torch.int8))
    assert least * budget < max(peaks) <= budget < sum(peaks)


def test_zero_shot_is_clips_own_cosine(clip, clip_backbone):
    import open_clip

    objective, pixels, spec = build(clip_backbone, text=False, visual=False), tiny.pixels(4), clip_backbone.spec
    bank = Bank([NAMES], {"vectors": objective.fixed.numpy()})
    s = BankScorer(objective.placement, bank, objective.runtime)(features(objective, pixels))[0]
    texts = clip.encode_text(
        open_clip.tokenize([*(f"a photo of a {name}." for name in NAMES), "a photo."]), normalize=True
    )
    cosines = 100 * clip.encode_image(literal.normalised(pixels, spec.mean, spec.std), normalize=True) @ texts.T
    torch.testing.assert_close(compute_margins(s), cosines[:, :3] - cosines[:, 3:], atol=1e-4, rtol=0)


def test_losses():
    margin, present = torch.tensor([2.0, 2.0, -1.0]), torch.tensor([True, False, True])
    p = 1 / (1 + np.exp(-margin.numpy()))
    plain = [-np.log(p[0]), -np.log(1 - p[1]), -np.log(p[2])]
    np.testing.assert_allclose(bce.loss(margin, present, 20, None), plain, rtol=1e-5)
    weights = [(1 - p[0]) ** np.log(20), 1, (1 - p[2]) ** np.log(20)]
    np.testing.assert_allclose(asymmetric.loss(margin, present, 20, None), np.multiply(plain, weights), rtol=1e-5)


@pytest.mark.parametrize(("visual", "blocks"), [(False, range(0)), (True, range(1, 6))])
def test_class_vectors_have_the_literal_margins_and_gradients(dino_backbone, visual, blocks):
    random = torch.Generator().manual_seed(2)
    parameters = {"vectors": torch.randn(3, 2, 64, generator=random)}
    if visual:
        parameters["visual"] = torch.randn(3, 2, 16, 64, generator=random)
    placement = tiny.placement(dino_backbone, tiny.settings(prompts__visual=visual).prompts)
    objective, pixels = Objective(placement, None, parameters, BCE, tiny.runtime()), tiny.pixels(5)

    leaves = {key: value.clone().requires_grad_() for key, value in parameters.items()}
    images = literal.normalised(pixels, dino_backbone.spec.mean, dino_backbone.spec.std)
    t = leaves["vectors"] / leaves["vectors"].norm(dim=-1, keepdim=True)
    s = literal.similarities(tiny.as_open_clip(dino_backbone), images, leaves.get("visual"), t, blocks)
    gradients = torch.autograd.grad(literal.loss(s, LABELS), list(leaves.values()))

    bank = Bank([NAMES], {key: value.numpy() for key, value in parameters.items()})
    found, _ = BankScorer(placement, bank, tiny.runtime())(features(objective, pixels))
    torch.testing.assert_close(found, s.detach(), atol=1e-4, rtol=0)
    assert_gradients_match(step(objective, pixels)[1], dict(zip(leaves, gradients, strict=True)))


def test_bf16_stays_close_on_the_cpu(clip_name, clip_backbone):
    runtime = tiny.runtime(precision="bf16")
    gradients = step(build(tiny.backbone(clip_name, runtime), runtime), tiny.pixels(5))[1]
    for key, exact in step(build(clip_backbone), tiny.pixels(5))[1].items():
        assert gradients[key].dtype == torch.float32
        assert 0 < (gradients[key] - exact).norm() < 0.1 * exact.norm()
