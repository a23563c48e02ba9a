import shutil

import pytest

import ddp
from ddp import presets
from ddp.base.errors import DDPError
from ddp.config import Config
from ddp.experiments.settings import configure, derive_settings
from ddp.experiments.watching import list_watched
from ddp.sections import PAPERS_TRAINING, PromptsConfig
from tests.conftest import ROOT


@pytest.fixture
def params(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data", ignore=shutil.ignore_patterns("downloads"))
    monkeypatch.chdir(tmp_path)
    return shutil.copy(ROOT / "params.yaml", tmp_path) and tmp_path / "params.yaml"


def run(params, *assignments, data=None, scenario=None, backbone=None, recipe=None):
    configure(params, data, scenario, backbone, recipe, list(assignments))
    return Config.read(params)


def comments(params):
    return [line.partition("#")[2] for line in params.read_text().splitlines() if "#" in line]


def test_the_papers_run(params):
    before = comments(params)
    config = run(params, data="voc2007", scenario="B4-C2", backbone="clip-b16", recipe="paper")
    assert config.scenario.tasks == {f"t{n + 1}": f"t{n}" for n in range(9)}
    assert (config.pcd.tau_max, config.pcd.gamma, config.backbone.image_size) == (7, 0.2, None)
    assert (config.prompts, config.train) == (PromptsConfig(), PAPERS_TRAINING)
    assert comments(params) == before


@pytest.mark.parametrize(
    ("scenario", "tasks", "pcd"), [("B0-C5", 16, (3, 0.7)), ("B40-C10", 5, (5, 0.5)), ("B0-C30", 3, (5, 0.5))]
)
def test_coco(params, scenario, tasks, pcd):
    config = run(params, data="coco2014", scenario=scenario, recipe="paper")
    assert (len(config.scenario.tasks), (config.pcd.tau_max, config.pcd.gamma)) == (tasks, pcd)


def test_tau_follows_the_recipe_and_its_backbone(params):
    own = Config.read(params).pcd.tau_max
    assert run(params, data="voc2007", scenario="B4-C2").pcd.tau_max == own  # the quick start's margins are small
    assert run(params, recipe="paper").pcd.tau_max == 7
    assert run(params, "pcd.tau_max=6").pcd.tau_max == run(params, backbone="clip-b16").pcd.tau_max == 6
    assert run(params, scenario="B0-C4").pcd.tau_max == 5
    assert run(params, recipe="fast").pcd.tau_max == run(params, scenario="B4-C2").pcd.tau_max == 1
    assert (
        run(params, backbone="dinov2-s").pcd == ddp.create("dinov2-s").config.pcd != ddp.create("clip-b16").config.pcd
    )


def test_what_is_not_named_keeps_its_value(params):
    text = params.read_text()
    run(params)
    assert params.read_text() == text
    first = run(params, "data.limit=9", "pcd.gamma=0.9", "train.lr=1e-5", scenario="B2-C1")
    assert (first.pcd.gamma, first.train.lr, len(first.scenario.tasks)) == (0.9, 1e-5, 5)
    assert run(params, backbone="dinov2-s") == first.updated({"backbone.image_size": 224})
    assert run(params, data="demo").data.limit is None


def test_local_data_and_names_that_look_like_numbers(params, table):
    config = run(params, "scenario.order=[007, no, null]", data=str(table), scenario="B0-C3")
    assert (config.data.path, len(config.scenario.tasks)) == (str(table), 2)
    assert config.scenario.order == ["007", "no", "null"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("pcd.gama=0.7", "nearest valid key is pcd.gamma"),
        ("pcd.gamma=7", "pcd.gamma=7.*less than or equal to 1"),
        ("train.lr=nan", "train.lr=nan"),
        ("prompts.sharing=all", "'class', 'task' or 'global'"),
        ("prompts.blocks=12-8", "FIRST-LAST"),
        ("runtime.workers=many", "'auto', or .*integer"),
        ("runtime.nodes=2", "runtime.address"),
        ("train.loss=hinge", "train.loss=hinge.*'bce' or 'clamped_bce' or 'asymmetric'"),
        ("epochs", "KEY=VALUE"),
        ("data.path=nowhere", "no file or folder"),
    ],
)
def test_bad_settings_change_nothing(params, assignment, message):
    text = params.read_text()
    with pytest.raises(DDPError, match=message):
        run(params, assignment)
    assert params.read_text() == text


def test_hand_edits(params):
    params.write_text("train:\n  lr: 1e-05\n  later_lr: '1e-05'\n")
    assert (Config.read(params).train.lr, Config.read(params).train.later_lr) == (1e-5, 1e-5)
    params.write_text("train:\n  epoch: 3\n")
    with pytest.raises(DDPError, match=r"train\.epoch\. The nearest valid key is train\.epochs"):
        Config.read(params)


def test_data_inside_the_project_stays_relative_and_its_images_are_watched(params, table):
    root = params.parent
    original = shutil.copy(ROOT / "dvc.yaml", root / "dvc.yaml").read_text()
    shutil.copytree(table.parent, root / "photos" / "2024")
    shutil.copy(table.parent / "000.png", root / "loose.png")
    rows = ["photos/2024/001.png,a,train", "loose.png,b,train", f"{table.parent / '002.png'},a,test"]
    (root / "labels.csv").write_text("\n".join(["image,labels,split", *rows]))
    assert run(params, data=str(root / "labels.csv")).data.path == "labels.csv"
    assert list_watched(root / "dvc.yaml") == [str(table.parent), "loose.png", "photos"]
    run(params, data="demo")
    assert (root / "dvc.yaml").read_text() == original


def test_a_backbone_brings_its_gate_settings(params):
    assert run(params, "gate.centre=0.6", "gate.enabled=false", backbone="dinov2-b").gate.centre == 0.6
    assert run(params, backbone="dinov2-s").gate.centre == 0.6
    pair = run(params, "gate.vote=0", backbone="google/siglip2-base-patch16-224+dinov2-s", recipe="fast")
    assert (pair.gate.partner, pair.gate.vote, pair.gate.enabled, pair.names.enabled) == (0.4, 0, False, True)
    assert run(params, backbone="clip-b16").gate.centre == 0.5
    assert run(params, backbone="dinov2-s").gate.centre == 0.73


@pytest.mark.parametrize("backbone", ["dinov2-s", *map("+".join, map(sorted, presets.GATES))])
@pytest.mark.parametrize("with_names", [False, True])
def test_screening_changes_no_decision_with_a_backbones_settings(backbone, with_names):
    gate = presets.choose_gate(backbone, with_names)
    assert gate.screen <= gate.centre - gate.vote


def test_a_backbone_brings_its_gate_also_where_none_was_named_before(params):
    from_nothing, _ = derive_settings({}, None, None, "clip-b16", None, {})
    assert from_nothing.gate == run(params, backbone="clip-b16").gate
    assert (from_nothing.gate.ridge, from_nothing.gate.blend) == (1, 0.35)


def test_the_gates_centre_follows_the_recipe(params):
    assert run(params, backbone="clip-b16", recipe="fast").gate.centre == 0.5
    assert run(params, recipe="paper").gate.centre == ddp.create("clip-b16", "paper").config.gate.centre == 0.73
    run(params, "gate.centre=0.6")
    assert run(params, recipe="paper").gate.centre == 0.6
    assert run(params, recipe="fast").gate.centre == ddp.create("clip-b16", "fast").config.gate.centre == 0.5


@pytest.mark.parametrize(
    ("centre", "with_names", "usual"), [(0.73, False, 0.73), (0.5, False, 0.5), (0.9, False, 0.73), (0.9, True, 0.5)]
)
def test_only_a_centre_that_the_user_changed_moves_taught_classes(centre, with_names, usual):
    settings = presets.choose_gate("clip-b16").updated({"centre": centre})
    assert presets.choose_centre("clip-b16", settings, with_names) == usual
