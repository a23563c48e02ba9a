"""SigLIP and DINOv2 with registers against their source models, plain and prompted."""

import pytest
import torch
import torch.nn.functional as F

import ddp
from benchmarks import literal
from ddp.backbone.repository import Repository
from ddp.features.probe import read_probe
from ddp.methods.dpc.config import KINDS
from ddp.methods.dpc.learners import prepare_classes
from ddp.methods.dpc.model import encode_images
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import BankScorer
from tests import tiny
from tests.test_engine import LABELS, assert_gradients_match, build, engine_similarities, step

NAMES = ["cat", "hot dog", "red"]


def normalised(backbone, pixels):
    return literal.normalised(pixels, backbone.spec.mean, backbone.spec.std)


def head_tokens(vision, states):
    """The head on all patches, and on each patch alone."""
    alone = vision.head(states.flatten(0, 1)[:, None]).unflatten(0, states.shape[:2])
    return F.normalize(torch.cat([vision.head(states)[:, None], alone], 1), dim=-1)


def through(layer, x):
    return layer(x, None)


def literal_text(model, words, prompts, scale):
    """One sentence, with `prompts` [blocks, L, W] in front."""
    text, length = model.text_model, prompts.shape[1]
    ids = [*[0] * length, *map(tiny.WORDS.index, words.split()), 1]
    x = text.embeddings.token_embedding(torch.tensor(ids + [0] * (32 - len(ids))))
    x = (torch.cat([scale * prompts[0], x[length:]]) + text.embeddings.position_embedding.weight)[None]
    for index, layer in enumerate(text.encoder.layers):
        if 0 < index < len(prompts):
            x = torch.cat([scale * prompts[index][None], x[:, length:]], 1)
        x = through(layer, x)
    return F.normalize(text.head(text.final_layer_norm(x)[0, -1]), dim=-1)


def literal_similarities(tokens_with, t, visual):
    s = []
    for own, prompts in zip(t, visual, strict=True):
        a = torch.stack([tokens_with(prompt) @ vector for vector, prompt in zip(own, prompts, strict=True)], 1)
        s.append(100 * (torch.softmax(20 * a[:, :1], -1) * a).sum(-1))
    return torch.stack(s, 1)


def prompted(layers, x, prompt, blocks, run):
    """A block's outputs for the image's tokens do not depend on what becomes of the prompt's."""
    for index, layer in enumerate(layers):
        with_prompt = torch.cat([prompt.expand(len(x), -1, -1), x], 1) if index in blocks else x
        x = run(layer, with_prompt)[:, -x.shape[1] :]
    return x


@pytest.mark.parametrize(("blocks", "indices"), [("2-3", (1, 2)), ("1", (0,))])
def test_prompted_siglip_is_the_literal_computation(siglip, siglip_backbone, blocks, indices):
    objective, pixels = build(siglip_backbone, names=NAMES, blocks=blocks, length=4), tiny.pixels(5)
    leaves = {key: value.clone().requires_grad_() for key, value in objective.parameters.items()}
    vision, scale = siglip.vision_model, siglip_backbone.text.prompt_scale

    def tokens_with(prompt):
        x = prompted(
            vision.encoder.layers, vision.embeddings(normalised(siglip_backbone, pixels)), prompt, indices, through
        )
        return head_tokens(vision, vision.post_layernorm(x))

    pairs = zip(NAMES, leaves["text"], strict=True)
    t = [[literal_text(siglip, f"{name} .", prompt[None], scale) for prompt in own] for name, own in pairs]
    s = literal_similarities(tokens_with, t, leaves["visual"])
    torch.testing.assert_close(engine_similarities(objective, pixels, NAMES), s.detach(), atol=1e-4, rtol=0)
    gradients = torch.autograd.grad(literal.loss(s, LABELS), list(leaves.values()))
    assert_gradients_match(step(objective, pixels)[1], dict(zip(leaves, gradients, strict=True)))
    assert 20 < scale < 40  # its words have a spread of 0.6


def test_dpcs_deep_prompts_on_siglip(siglip, siglip_backbone):
    text, visual = 0.02 * torch.randn(2, 2, 4, 48, generator=torch.Generator().manual_seed(0))
    found = prepare_classes(KINDS["promptsrc"], siglip_backbone, ["hot_dog"]).features({"text": text})
    torch.testing.assert_close(found[0], literal_text(siglip, "hot dog .", text, siglip_backbone.text.prompt_scale))
    vision, pixels = siglip.vision_model, tiny.pixels(2)
    x = torch.cat([vision.embeddings(normalised(siglip_backbone, pixels)), visual[0].expand(2, -1, -1)], 1)
    for index, layer in enumerate(vision.encoder.layers):
        if index == 1:
            x[:, 16:] = visual[1]
        x = through(layer, x)
    expected = F.normalize(vision.head(vision.post_layernorm(x[:, :16])), dim=-1)
    torch.testing.assert_close(encode_images(siglip_backbone.image, pixels, {"visual": visual}), expected)


def test_registers_take_part_and_give_no_token(tmp_path):
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    config = Dinov2WithRegistersConfig(
        hidden_size=32, num_hidden_layers=3, num_attention_heads=2, image_size=64, patch_size=8
    )
    source = tiny.write_source_model(tmp_path, Dinov2WithRegistersModel(config))
    backbone, pixels = tiny.backbone(tmp_path, size=32), tiny.pixels(3)
    t, visual = torch.randn(2, 2, 2, 4, 32, generator=torch.Generator().manual_seed(0))
    t = F.normalize(t[:, :, 0], dim=-1)

    def tokens_with(prompt):
        x = prompted(
            source.encoder.layer,
            source.embeddings(normalised(backbone, pixels)),
            prompt,
            (1, 2),
            lambda layer, x: layer(x),
        )
        return F.normalize(source.layernorm(torch.cat([x[:, :1], x[:, 5:]], 1)), dim=-1)

    placement = tiny.placement(backbone, tiny.settings(prompts__blocks="2-3").prompts)
    bank = Bank([["a", "b"]], {"vectors": t.numpy(), "visual": visual.numpy()})
    s, maps = BankScorer(placement, bank, tiny.runtime())(placement.encoder.features(pixels))
    torch.testing.assert_close(s, literal_similarities(tokens_with, t, visual), atol=1e-4, rtol=0)
    assert maps.shape == (3, 2, 4, 4)


def test_prediction_reads_no_text_tower(siglip_name, table, tmp_path, monkeypatch):
    ddp.create(siglip_name).learn(table).save(tmp_path / "model")
    read, tensors = [], Repository.tensors
    monkeypatch.setattr(Repository, "tensors", lambda self, *names: read.append(tensors(self, *names)) or read[-1])
    model = ddp.load(tmp_path / "model")
    assert len(model.predict(table.parent / "000.png")) == 4
    assert model.state.names
    assert {name.split(".")[0] for part in read for name in part} == {"vision_model", "logit_scale", "logit_bias"}


@pytest.mark.parametrize(
    "settings",
    [
        {"prompts.text": False, "prompts.visual": False},
        {"prompts.attach": "input", "prompts.sharing": "task", "prompts.text_init": "phrase"},
        {"prompts.attach": "prefix", "prompts.polarity": "negative", "prompts.visual_init": "mean"},
    ],
)
def test_the_ablations_run_on_siglip(siglip_name, table, settings):
    model = ddp.create(siglip_name, "paper", {"train.epochs": 1, "prompts.length": 4} | settings).learn(table)
    found = model.predict([tiny.picture([name], 1) for name in tiny.COLOURS])
    assert found.score.to_numpy().reshape(4, 4).argmax(1).tolist() == [0, 1, 2, 3]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "pad"), [("google/siglip2-base-patch16-224", 0), ("google/siglip-base-patch16-224", 1)]
)
def test_a_real_siglip_is_its_source(name, pad):
    from tokenizers import Tokenizer
    from transformers import AutoModel

    source, backbone = AutoModel.from_pretrained(name).eval().requires_grad_(False), tiny.backbone(name)
    pixels = torch.from_numpy(read_probe(224))[None]
    states = source.vision_model(normalised(backbone, pixels)).last_hidden_state
    torch.testing.assert_close(
        backbone.image(pixels).every, head_tokens(source.vision_model, states), atol=1e-4, rtol=0
    )

    tokenizer = Tokenizer.from_pretrained(name)
    tokenizer.enable_padding(length=64, pad_id=pad)
    ids = torch.tensor([tokenizer.encode("a photo of a crème brûlée.").ids])
    expected, tower = F.normalize(source.text_model(ids).pooler_output, dim=-1), backbone.text
    torch.testing.assert_close(tower(*tower.sentences(["A photo of a Crème Brûlée."])), expected, atol=1e-4, rtol=0)
    words = tower.words("a photo of a")
    found = tower(*tower.sentences(["crème brûlée."], len(words)), words[None])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.long
@pytest.mark.parametrize("name", ["facebook/dinov2-base", "facebook/dinov2-with-registers-small"])
def test_a_real_dinov2_is_its_source(name):
    from transformers import AutoModel

    backbone, pixels = tiny.backbone(name, size=224), torch.from_numpy(read_probe(224))[None]
    with torch.no_grad():
        x = AutoModel.from_pretrained(name).eval()(normalised(backbone, pixels)).last_hidden_state
    expected = F.normalize(torch.cat([x[:, :1], x[:, -256:]], 1), dim=-1)
    torch.testing.assert_close(backbone.image(pixels).every, expected, atol=1e-4, rtol=0)
