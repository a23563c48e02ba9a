"""Grids, their tables, and `ddp compare` with the real DVC."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from ddp import presets
from ddp.base.errors import DDPError
from ddp.base.yaml_text import read_yaml
from ddp.config import Config
from ddp.experiments import running
from ddp.experiments.grid import Grid
from ddp.experiments.table import as_csv, as_latex, as_markdown, build_rows
from ddp.sections import PAPERS_TRAINING
from tests import tiny
from tests.conftest import ROOT
from tests.project import Project

PARAMS = read_yaml(ROOT / "params.yaml")


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


def cells(**grid):
    return list(Grid.parse({"data": "voc2007", "backbone": "clip-b16", "recipe": "paper"} | grid).cells(PARAMS))


def summary(value):
    figures = dict.fromkeys(("mAP", "CF1", "OF1"), value)
    own = {"last": figures, "avg": figures, "fixed_forgetting": 0.0}
    return own | {"replay": own, "split": "test"}


def test_a_grid_is_the_product_of_its_lists():
    orders = ["sorted", 7, "shuffle"]
    found = cells(
        scenarios=["B0-C4", "B4-C2"], seeds=[1, 2], orders=orders, methods="replay", settings={"pcd": {"gamma": 0.9}}
    )
    assert len(found) == 12
    assert [(cell.config.scenario.order, cell.config.scenario.seed) for cell in found[1:6:2]] == [
        ("sorted", 0),
        ("shuffle", 7),
        ("shuffle", 2),
    ]
    last = found[-1].config
    assert (len(last.scenario.tasks), last.pcd.tau_max, last.pcd.gamma) == (9, 7, 0.9)
    assert (last.train.seed, last.replay.seed, last.replay.enabled, last.joint.enabled) == (2, 2, True, False)


@pytest.mark.parametrize(("name", "tasks"), [("voc", [5, 6, 6, 9]), ("coco", [5, 8, 16, 16])])
def test_the_papers_grids_have_the_papers_settings_whatever_params_yaml_says(name, tasks):
    grid = Grid.read(ROOT / f"grids/paper-{name}.yaml").updated({"seeds": [0]})
    found = list(grid.cells(Config.merge(PARAMS, {"gate.ridge": 99, "runtime.workers": 3})))
    assert [len(cell.config.scenario.tasks) for cell in found] == tasks
    for cell in found:
        assert (cell.config.prompts, cell.config.train, cell.config.gate) == (
            Config().prompts,
            PAPERS_TRAINING,
            presets.choose_gate("clip-b16", with_names=False),
        )
        assert (cell.config.backbone.name, cell.config.runtime.workers) == ("clip-b16", 3)
    assert as_markdown(build_rows(found, [None] * 4, grid.methods)).count("DDP, published") == 4


def test_one_experiment_counts_once_and_a_variant_may_have_its_own_backbone():
    [plain, other] = cells(seeds=[1], orders=[1, "shuffle"], variants={"A": {}, "B": {"backbone": "siglip2-b"}})
    assert (plain.config.gate.blend, other.config.gate.blend) == (0.35, 0.5)


def test_changed_data_or_code_is_not_taken_for_the_old(tmp_path, monkeypatch):
    table = tiny.write_table(tmp_path)
    [cell] = cells(data=str(table), scenarios="B0-C2")
    project = running.Project()
    before = project.name_experiment(cell)
    tiny.picture(["red"], 99).save(tmp_path / "000.png")
    assert running.Project().name_experiment(cell) != before
    monkeypatch.setattr(running, "_digest_code", lambda: "edited")
    with pytest.raises(DDPError, match="has changed"):
        project.results([cell])


def test_equal_settings_share_a_name_and_only_those():
    project = running.Project()
    found = [cell for file in ROOT.glob("grids/ablations/*") for cell in Grid.read(file).cells(PARAMS)]
    assert (
        len(set(map(project.name_experiment, found)))
        == len({cell.config.model_dump_json() for cell in found})
        < len(found)
    )


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"scenario": ["B0-C4"]}, "nearest valid key is scenarios"),
        ({"methods": ["lwf"]}, "no method 'lwf'"),
        ({"seeds": [1, 1]}, "twice"),
        ({"scenarios": ["B4-C2", {"scenario": "B4-C2", "settings": {"scenario.disjoint": True}}]}, "`title`"),
        ({"scenarios": [{"scenario": "B4-C2", "name": "x"}]}, "no key name"),
        ({"seeds": []}, "seeds"),
        ({"seeds": list(range(2000))}, "limit"),
        ({"scenarios": ["B30-C1"]}, "more classes"),
        ({"settings": {"train.epoch": 1}}, "train.epochs"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(grid, message):
    with pytest.raises(DDPError, match=message):
        cells(**grid)


def test_the_table_in_each_format():
    found = cells(scenarios=[{"scenario": "B0-C4", "title": "=50% a_b|c"}], seeds=[0, 1, 2, 3])
    values = [80.0, 81.0, 85.0]
    rows = build_rows(found, [*map(summary, values), None], ["pcd", "replay", "zero_shot"])
    table = list(csv.DictReader(io.StringIO(as_csv(rows))))
    assert float(table[1]["avg_CF1"]) == pytest.approx(np.mean(values))
    assert float(table[1]["avg_CF1_std"]) == pytest.approx(np.std(values, ddof=1), abs=1e-4)
    assert [(row["method"], row["runs"]) for row in table[1:4]] == [
        ("Replay, 20 a class", "3"),
        ("Zero-shot", "0"),
        ("DDP, published", ""),
    ]
    assert table[0]["scenario"] == "'=50% a_b|c"
    assert r"| =50% a\_b\|c | DDP | 82.0 ± 2.6 |" in as_markdown(rows)
    assert r"=50\% a\_b\textbar{}c & DDP & 82.0 $\pm$ 2.6 &" in as_latex(rows)


@pytest.mark.parametrize("settings", [{"data.limit": 100}, {"scenario.disjoint": True}, {"data.eval_split": "val"}])
def test_published_rows_need_the_papers_data(settings):
    assert len(build_rows(cells(scenarios="B0-C4", settings=settings), [summary(1)], ["pcd"])) == 1


@pytest.mark.long
def test_compare_goes_on_reuses_and_leaves_the_workspace(tmp_path, table, clip_name):
    project = Project(tmp_path)
    grid = {"data": str(table), "backbone": clip_name, "recipe": "fast", "scenarios": ["B0-C2"]}
    grid |= {"orders": [["red", "blue", "green", "yellow"], ["it's, not a class"], 1]}
    grid |= {"methods": ["gated", "zero_shot", "small_replay", "joint"], "settings": {"runtime.device": "cpu"}}
    (tmp_path / "grid.yaml").write_text(json.dumps(grid))
    (tmp_path / "ddp/untracked.py").write_text("")
    project.edit("stages/split.py", "def main", "import ddp.untracked\ndef main")
    project.edit("params.yaml", "gamma: 0.5", "gamma: 0.3")
    project.run("git", "add", "params.yaml")

    def workspace():
        return [
            project.run("git", *command)
            for command in (["status", "--short", "--ignored", "."], ["diff"], ["diff", "--cached"])
        ]

    def compare(*options):
        command = [sys.executable, "-B", "-m", "ddp", "compare", "grid.yaml", "--format=csv", *options]
        return subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
        )

    before = workspace()
    with compare() as interrupted:
        next(line for line in interrupted.stderr if "Running stage 'infer@t1'" in line)
        os.killpg(interrupted.pid, signal.SIGINT)
        interrupted.communicate()
    printed, log = (whole := compare()).communicate()
    assert whole.returncode == 1
    assert "1 of 3 experiments have no result" in log and "it's, not a class" in log
    assert log.count("Running stage 'statistics@t1'") == 1  # the first order's was cached
    assert "Running stage 'encode'" not in log
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["runs"] for row in rows] == ["2"] * 4
    names = project.run("git", "for-each-ref", "--format=%(refname)", "refs/exps/*/*/b0-c2-*").split()
    summaries = [json.loads(project.run("git", "show", f"{name}:metrics/summary.json")) for name in names]
    assert float(rows[2]["last_mAP"]) == pytest.approx(
        np.mean([own["small_replay"]["last"]["mAP"] for own in summaries]), abs=1e-3
    )
    assert all(own["fixed_forgetting"] == 0 for own in summaries)
    after = workspace()
    caches = ("!! .dvc/", "!! .resume/", "!! dvclive/")
    assert [line for line in after[0].splitlines() if not line.startswith(caches)] == before[0].splitlines()
    assert after[1:] == before[1:]
    project.commit()
    assert compare("--no-run").communicate()[0] == printed
    alone = list(csv.DictReader(io.StringIO(compare("--cell=2").communicate()[0])))
    assert [row["runs"] for row in alone] == ["1"] * 4
    assert "has the experiments 0 to 2" in compare("--cell=3").communicate()[1]
