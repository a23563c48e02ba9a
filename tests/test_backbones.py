import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import open_clip
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from huggingface_hub.errors import RevisionNotFoundError

import ddp
from benchmarks import literal
from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.load import load_checkpoint
from ddp.backbone.naming import ALIASES, anchor, split_pair, split_prefix
from ddp.base.errors import DDPError
from ddp.methods.prompts.ablations import prepare_texts
from ddp.sections import BackboneConfig, PromptsConfig
from tests import tiny


def load(name, size=None):
    return load_checkpoint(BackboneConfig(name=str(name), image_size=size))


def assert_same_tokens(name, source, size):
    backbone, pixels = tiny.Backbone(load(name, size), torch.device("cpu")), tiny.pixels(2, size=size)
    with torch.no_grad():
        expected = source.eval()(literal.normalised(pixels, backbone.spec.mean, backbone.spec.std)).last_hidden_state
    torch.testing.assert_close(backbone.image(pixels).every, F.normalize(expected, dim=-1), atol=2e-5, rtol=0)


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
    vit = tiny.as_open_clip(dino_backbone)
    pixels, spec = tiny.pixels(2), dino_backbone.spec
    expected = F.normalize(vit(literal.normalised(pixels, spec.mean, spec.std)), dim=-1)
    torch.testing.assert_close(dino_backbone.image(pixels).summary, expected, atol=1e-5, rtol=0)


def test_text_prompts_of_real_words_give_open_clips_features(clip, clip_backbone):
    names, phrases = ["cat", "hair drier", "007"], ["a photo of a", "there is no such"]
    tower = clip_backbone.text
    prompts = torch.stack([tower.words(phrase) for phrase in phrases])[None]
    found = prepare_texts(tower, names, PromptsConfig(length=4)).encode(prompts, slice(None))
    ids = open_clip.tokenize([f"{phrase} {name}." for name in names for phrase in phrases])
    torch.testing.assert_close(found.flatten(0, 1), clip.encode_text(ids, normalize=True), atol=1e-5, rtol=0)


def test_a_prompt_past_the_text_towers_limit(clip_backbone):
    with pytest.raises(DDPError, match="limit of 77"):
        prepare_texts(clip_backbone.text, ["cat"], PromptsConfig(length=74))


def test_a_saved_checkpoint_is_the_same(clip_backbone, tmp_path):
    clip_backbone.checkpoint.save(tmp_path / "saved")
    loaded = Checkpoint.load(tmp_path / "saved")
    assert loaded.spec == clip_backbone.checkpoint.shared_spec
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
    def refuse(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(DDPError, match=r"(?s)someone/something/config\.json.*no route.*local copy"):
        load("someone/something")


def test_other_kinds_and_sizes(dino_name, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "siglip2"}')
    with pytest.raises(DDPError, match=r"any shape.*SigLIP 2 of a fixed size"):
        load(tmp_path)
    with pytest.raises(DDPError, match="multiple of 8"):
        load(dino_name, 30)


def moved_weights(clip, folder, monkeypatch):
    """The tiny checkpoint as a bare file, and its architecture under the names `Tiny` and `Tiny-quickgelu`."""
    for name, quick in (("Tiny", False), ("Tiny-quickgelu", True)):
        monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, name, tiny.CLIP | {"quick_gelu": quick})
    safetensors.torch.save_file(clip.state_dict(), folder / "moved.safetensors")
    return folder / "moved.safetensors"


def test_moved_weights_must_run_as_they_did(clip, clip_name, table, tmp_path, monkeypatch):
    file = moved_weights(clip, tmp_path, monkeypatch)
    model = ddp.create(clip_name).learn(table)
    model.save(tmp_path / "model")
    picture = tiny.picture(["red"], 0)
    right = ddp.load(tmp_path / "model", {"backbone.name": f"Tiny-quickgelu:{file}"})
    assert right.predict(picture).equals(model.predict(picture))
    with pytest.raises(DDPError, match=r"image\.activation is gelu, and was quick_gelu.*-quickgelu:FILE"):
        ddp.load(tmp_path / "model", {"backbone.name": f"Tiny:{file}"}).predict(picture)


def test_other_preprocessing_is_another_backbone(dino_name, dino_backbone, tmp_path):
    folder = shutil.copytree(dino_name, tmp_path / "moved")
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.4] * 3, "image_std": [0.25] * 3}))
    with pytest.raises(DDPError, match=r"mean is \(0.4, 0.4, 0.4\), and was \(0.5"):
        load_checkpoint(BackboneConfig(name=str(folder)), made_with=dino_backbone.spec)


class QuickGELU(torch.nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(1.702 * x)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_quick_gelu_is_checked_for_files(clip, clip_folder, tmp_path, monkeypatch, caplog):
    file = moved_weights(clip, tmp_path, monkeypatch)
    unsure = load(f"Tiny:{file}")
    assert "with plain GELU" in caplog.text
    torch.jit.script(QuickGELU()).save(str(tmp_path / "openai.pt"))
    with pytest.raises(DDPError, match="QuickGELU mismatch"):
        load(f"Tiny:{tmp_path / 'openai.pt'}")
    shutil.copy(clip_folder / "open_clip_config.json", tmp_path)
    with pytest.raises(DDPError, match=r"QuickGELU mismatch.*Use Tiny-quickgelu:"):
        load(f"Tiny:{file}")
    # A model that was trained with the mismatch still opens.
    assert load_checkpoint(BackboneConfig(name=f"Tiny:{file}"), made_with=unsure.spec).spec == unsure.spec


@pytest.mark.parametrize(
    "name", [r"C:\models\dino", "C:/models/dino", r"local-dir:C:\models\clip", r"ViT-B-16:D:\w.pt"]
)
def test_a_drive_letter_is_part_of_the_path(name, monkeypatch):
    place = name[name.index(":") + 1 :] if name[1] != ":" else name
    monkeypatch.setattr(Path, "exists", lambda path: str(path) == place)
    monkeypatch.setattr("os.path.abspath", str)
    assert (anchor(name), split_prefix(name)[1]) == (name, place)


def test_a_revision_reaches_the_hub(dino_name, monkeypatch):
    asked = set()
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download",
        lambda name, file, revision: asked.add((name, revision)) or f"{dino_name}/{file}",
    )
    assert load("dinov2-b@0123abc", 32).spec.name == "dinov2-b@0123abc"
    assert asked == {("facebook/dinov2-base", "0123abc")}
    with pytest.raises(DDPError, match="hf-hub:OWNER/NAME@REVISION"):
        load("ViT-B-16-quickgelu:openai@0123abc")


@pytest.mark.parametrize("served", [True, False])
def test_an_alias_is_pinned_where_the_hub_serves_that_revision(dino_name, monkeypatch, caplog, served):
    asked = set()

    def download(name, file, revision):
        asked.add(revision)
        if revision and not served:
            raise RevisionNotFoundError("404", response=SimpleNamespace(status_code=404, headers={}, request=None))
        return f"{dino_name}/{file}"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    load("dinov2-b", 32)
    assert asked == {ALIASES["dinov2-b"].revision, *([] if served else [None])}
    assert ("its newest is used" in caplog.text) != served


def test_a_cached_clip_costs_no_request(monkeypatch):
    read = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", pytest.fail)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda name, file, revision: f"/{revision}/{file}")
    monkeypatch.setattr("ddp.backbone.from_open_clip.read", lambda *arguments: read.append(arguments) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        load("clip-b16")
    assert read[0][1:3] == ("ViT-B-16-quickgelu", f"/{ALIASES['clip-b16'].revision}/open_clip_model.safetensors")


@pytest.mark.parametrize(
    ("preprocessing", "expected"),
    [
        ({"do_normalize": False, "image_mean": 9}, lambda x: x / 255),
        (
            {"do_rescale": False, "image_mean": 128, "image_std": [50, 60, 70]},
            lambda x: (x - 128) / torch.tensor([50, 60, 70]),
        ),
        ({"rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": 1}, lambda x: x / 127.5 - 1),
        ({"do_flip_channel_order": True}, "sets do_flip_channel_order"),
        ({"image_mean": [1, 2]}, "no image_mean and image_std"),
    ],
)
def test_the_preprocessing_file_is_honoured_or_refused(dino_name, tmp_path, preprocessing, expected):
    folder = shutil.copytree(dino_name, tmp_path / "copy")
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    if isinstance(expected, str):
        with pytest.raises(DDPError, match=expected):
            load(folder)
    else:
        spec, pixels = load(folder).spec, tiny.pixels(1)
        torch.testing.assert_close(
            literal.normalised(pixels, spec.mean, spec.std).permute(0, 2, 3, 1), expected(pixels.float())
        )


def test_a_model_that_ignored_part_of_the_preprocessing_keeps_its_scores(dino_name, dino_backbone, tmp_path):
    file = shutil.copytree(dino_name, tmp_path / "copy") / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"do_normalize": False, "do_pad": True}))
    assert load_checkpoint(BackboneConfig(name=str(file.parent)), dino_backbone.spec).spec.std == (0.25,) * 3


def test_a_plus_in_a_path_joins_nothing(tmp_path):
    (odd := tmp_path / "c++").mkdir()
    assert [split_pair(name) for name in (str(odd), f"{odd}+dinov2-s")] == [[str(odd)], [str(odd), "dinov2-s"]]
    with pytest.raises(DDPError, match="two joined by a"):
        split_pair("a+b+c")
