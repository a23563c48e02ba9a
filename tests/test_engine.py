"""The engine against the literal method, which runs one whole encoder pass for every prompt."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import literal
from ddp.features.encoder import Encoder
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.chunks import chunks
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.objective import Objective, focus_of, pair_losses
from ddp.methods.prompts.scorer import margins
from ddp.methods.prompts.text import ClassTexts
from tests import tiny

NAMES = ["cat", "hot dog", "crème brûlée"]
LABELS = torch.tensor([[1, 0, 0], [0, 1, 1], [0, 0, 1], [1, 1, 0], [0, 0, 0]], dtype=torch.int8)


def build(backbone, runtime=None, names=NAMES, **prompts):
    config = tiny.settings(**{f"prompts__{key}": value for key, value in prompts.items()}).prompts
    encoder, tower = Encoder(backbone.image, config, augment=True), backbone.text_tower("test")
    lead = (len(names) if config.sharing == "class" else 1, 2 if config.polarity == "both" else 1)
    blocks = (len(encoder.blocks),) if config.attach == "prefix" else ()
    shapes = {
        "text": (*lead, config.length, tower.width),
        "visual": (*lead, *blocks, config.length, encoder.tower.width),
    }
    random = torch.Generator().manual_seed(1)
    parameters = {
        key: 0.02 * torch.randn(shape, generator=random) for key, shape in shapes.items() if getattr(config, key)
    }
    return Objective(encoder, ClassTexts(tower, names, config), parameters, 0, runtime or tiny.runtime())


def engine_similarities(objective, pixels, names=NAMES):
    arrays = objective.parameters | {"vectors": objective.texts.constants(objective.parameters["text"])}
    bank = Bank([names], {key: value.numpy() for key, value in arrays.items()}, objective.encoder.config.sharing)
    return BankScorer(objective.encoder, bank, objective.runtime)(objective.encoder.features(pixels))[0]


def literal_result(clip, spec, objective, pixels, blocks, labels=LABELS, names=NAMES):
    config = objective.encoder.config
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
    torch.testing.assert_close(margins(found), s[..., 0] - s[..., 1], atol=1e-4, rtol=0)
    found_loss, found_gradients = objective(pixels, LABELS)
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
    assert_gradients_match(objective(pixels, labels)[1], gradients)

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
        scorer = BankScorer(encoder, bank, tiny.runtime())
        with FlopCounterMode(display=False) as counter:
            scorer(encoder.features(tiny.pixels(2)))
        return counter.get_total_flops()

    encoder, tokens, width = build(clip_backbone).encoder, 17, 64
    image = 5 * 24 * tokens * width**2 - 6 * tokens * width**2 + 2 * tokens * width * 48 + 2 * tokens * 48
    prefix, attention = 5 * 4 * 16 * width**2, 5 * 4 * tokens * (tokens + 16) * width
    assert 2 * (2 * image + prefix) <= operations(3) - operations(2) <= 2 * (2 * (image + attention) + prefix)


@pytest.mark.parametrize("prompts", [{}, {"sharing": "task"}, {"visual": False}])
def test_chunks_change_no_gradient(clip_backbone, prompts):
    whole, cut = (build(clip_backbone, tiny.runtime(memory_gb=size), **prompts) for size in (1, 1e-6))
    assert (
        len(chunks(whole.encoder, 5, 3, whole.runtime, True)) == 1 < len(chunks(cut.encoder, 5, 3, cut.runtime, True))
    )
    assert_gradients_match(cut(tiny.pixels(5), LABELS)[1], whole(tiny.pixels(5), LABELS)[1])
    torch.testing.assert_close(*(engine_similarities(each, tiny.pixels(5)) for each in (cut, whole)), atol=1e-4, rtol=0)


def test_a_chunk_keeps_no_more_than_the_budget(clip_backbone):
    budget, kept, peaks = 8 * 2**20, {}, []
    objective = build(clip_backbone, replace(tiny.runtime(), memory=budget), names=[f"c{n}" for n in range(12)])
    frozen = {
        value.data_ptr() for tower in (objective.encoder.tower, objective.texts.tower) for value in tower.buffers()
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
        objective(tiny.pixels(4), torch.ones(4, 12, dtype=torch.int8))
    assert budget / 3 < max(peaks) <= budget < sum(peaks)


def test_zero_shot_is_clips_own_cosine(clip, clip_backbone):
    import open_clip

    objective, pixels, spec = build(clip_backbone, text=False, visual=False), tiny.pixels(4), clip_backbone.spec
    bank = Bank([NAMES], {"vectors": objective.fixed.numpy()})
    s = BankScorer(objective.encoder, bank, objective.runtime)(objective.encoder.features(pixels))[0]
    texts = clip.encode_text(
        open_clip.tokenize([*(f"a photo of a {name}." for name in NAMES), "a photo."]), normalize=True
    )
    cosines = 100 * clip.encode_image(literal.normalised(pixels, spec.mean, spec.std), normalize=True) @ texts.T
    torch.testing.assert_close(margins(s), cosines[:, :3] - cosines[:, 3:], atol=1e-4, rtol=0)


def test_losses():
    margin, labels = torch.tensor([2.0, 2.0, -1.0, 50.0]), torch.tensor([1, 0, 1, -1])
    p = 1 / (1 + np.exp(-margin[:3].numpy()))
    plain = [-np.log(p[0]), -np.log(1 - p[1]), -np.log(p[2]), 0]
    np.testing.assert_allclose(pair_losses(margin, labels, focus_of("bce", 20)), plain, rtol=1e-5)
    weights = [(1 - p[0]) ** np.log(20), 1, (1 - p[2]) ** np.log(20), 1]
    np.testing.assert_allclose(
        pair_losses(margin, labels, focus_of("asymmetric", 20)), np.multiply(plain, weights), rtol=1e-5
    )


def test_bf16_stays_close_on_the_cpu(clip_name, clip_backbone):
    runtime = tiny.runtime(precision="bf16")
    gradients = build(tiny.backbone(clip_name, runtime), runtime)(tiny.pixels(5), LABELS)[1]
    for key, exact in build(clip_backbone)(tiny.pixels(5), LABELS)[1].items():
        assert gradients[key].dtype == torch.float32
        assert 0 < (gradients[key] - exact).norm() < 0.1 * exact.norm()
