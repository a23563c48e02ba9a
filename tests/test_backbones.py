import json
import shutil
from functools import partial

import open_clip
import pytest
import torch
import torch.nn.functional as F
from open_clip.transformer import VisionTransformer

from benchmarks import literal
from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.config import BackboneConfig
from ddp.backbone.layers import below
from ddp.backbone.load import load_checkpoint
from ddp.base.errors import DDPError
from ddp.methods.prompts.config import PromptsConfig
from ddp.methods.prompts.text import ClassTexts
from tests import tiny


def load(name, size=None):
    return load_checkpoint(BackboneConfig(name=str(name), image_size=size))


def assert_same_tokens(name, source, size):
    backbone, pixels = tiny.Backbone(load(name, size), torch.device("cpu")), tiny.pixels(2, size=size)
    with torch.no_grad():
        expected = source.eval()(literal.normalised(pixels, backbone.spec.mean, backbone.spec.std)).last_hidden_state
    torch.testing.assert_close(backbone.image(pixels), F.normalize(expected, dim=-1), atol=2e-5, rtol=0)


def test_converted_dinov2_gives_its_sources_tokens():
    from transformers import AutoModel

    assert_same_tokens("dinov2-s", AutoModel.from_pretrained("facebook/dinov2-small"), 112)


def test_converted_vit_gives_its_sources_tokens(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(hidden_size=32, num_hidden_layers=3, num_attention_heads=2, intermediate_size=80, image_size=32)
    model = ViTForImageClassification(config)
    model.load_state_dict(tiny.seeded({name: tuple(value.shape) for name, value in model.state_dict().items()}, 0))
    model.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    assert_same_tokens(tmp_path, model.vit, 32)


def test_a_converted_tower_is_open_clips_vision_transformer(dino_backbone):
    vit = VisionTransformer(
        32,
        8,
        64,
        6,
        2,
        4,
        ls_init_value=1,
        output_dim=64,
        no_ln_pre=True,
        norm_layer=partial(torch.nn.LayerNorm, eps=1e-6),
    ).eval()
    vit.load_state_dict(below(dino_backbone.checkpoint.weights, "visual.") | {"proj": torch.eye(64)})
    pixels, spec = tiny.pixels(2), dino_backbone.spec
    expected = F.normalize(vit(literal.normalised(pixels, spec.mean, spec.std)), dim=-1)
    torch.testing.assert_close(dino_backbone.image(pixels)[:, 0], expected, atol=1e-5, rtol=0)


def test_text_prompts_of_real_words_give_open_clips_features(clip, clip_backbone):
    names, phrases = ["cat", "hair drier", "007"], ["a photo of a", "there is no such"]
    tower = clip_backbone.text_tower("test")
    prompts = torch.stack([tower.words(phrase) for phrase in phrases])[None]
    found = ClassTexts(tower, names, PromptsConfig(length=4)).vectors(prompts, slice(None))
    ids = open_clip.tokenize([f"{phrase} {name}." for name in names for phrase in phrases])
    torch.testing.assert_close(found.flatten(0, 1), clip.encode_text(ids, normalize=True), atol=1e-5, rtol=0)


def test_a_prompt_past_the_text_towers_limit(clip_backbone):
    with pytest.raises(DDPError, match="limit of 77"):
        ClassTexts(clip_backbone.text_tower("test"), ["cat"], PromptsConfig(length=74))


def test_a_saved_checkpoint_is_the_same(clip_backbone, tmp_path):
    clip_backbone.checkpoint.save(tmp_path / "saved")
    loaded = Checkpoint.load(tmp_path / "saved")
    assert loaded.spec == clip_backbone.spec
    torch.testing.assert_close(loaded.weights, clip_backbone.checkpoint.weights, atol=0, rtol=0)


def test_the_fingerprint_follows_the_weights_and_not_the_size(dino_name, tmp_path):
    tiny.write_dinov2(tmp_path, seed=1)
    assert load(dino_name).spec.fingerprint == load(dino_name, 48).spec.fingerprint != load(tmp_path).spec.fingerprint


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ViT-B-16:openai", "QuickGELU mismatch.*ViT-B-16-quickgelu:openai"),
        ("RN50:openai", "ResNet.*standard ViT"),
        ("ViT-B-16-SigLIP:webli", "cannot be run exactly.*standard ViT"),
        ("coca_ViT-B-32:laion2b_s13b_b90k", "cannot be run exactly"),
        ("ViT-Z:openai", "no model 'ViT-Z'"),
        ("local-dir:no-such-folder", "(?s)Tried.*local copy"),
    ],
)
def test_backbones_that_are_refused(name, message):
    with pytest.raises(DDPError, match=message):
        load(name)


def test_a_folder_without_weights_never_gives_random_ones(clip_name, clip_folder, tmp_path):
    shutil.copy(clip_folder / "open_clip_config.json", tmp_path)
    with pytest.raises(DDPError, match="Cannot load the backbone"):
        load(f"local-dir:{tmp_path}")


def test_an_unreachable_hub(monkeypatch):
    def refuse(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(DDPError, match=r"(?s)someone/something/config\.json.*no route.*local copy"):
        load("someone/something")


def test_other_kinds_and_sizes(dino_name, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "dinov2_with_registers"}')
    with pytest.raises(DDPError, match="DINOv2 without registers"):
        load(tmp_path)
    with pytest.raises(DDPError, match="multiple of 8"):
        load(dino_name, 30)
