"""Lists of files, tables in parts, and a real Ray cluster on loopback."""

import io
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest

import ddp
import ddp.cli.table
from ddp.base.processors import count_processors
from ddp.cluster import connection
from ddp.tagger.job import Job
from tests import tiny
from tests.project import Project
from tests.test_cli import process, run
from tests.test_parts import read_all

SETTINGS = {"runtime.device": "cpu", "backbone.image_size": 64}
OPTIONS = [f"--set={key}={value}" for key, value in SETTINGS.items()]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tiny.write_library(tmp_path_factory.mktemp("photos é"), each=10)


@pytest.fixture
def photos(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "photos")
    (folder / "green/broken.png").write_text("no picture")
    return folder


@pytest.fixture(scope="module")
def model(original, dino_name, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    ddp.create(dino_name, settings=SETTINGS).learn(original).teach("warm", like=original / "red").save(path)
    return path


def predict(*arguments):
    return pd.read_csv(io.StringIO(run("predict", *arguments, "--all", "--format=csv").stdout))


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b" \r\n\r\n")])
def test_a_list_of_files(model, photos, dino_name, tmp_path, monkeypatch, start, end):
    names = [photos / "red/1.png", photos / "missing.png", photos / "blue"]
    (tmp_path / "list").write_bytes(start + b"".join(bytes(name) + end for name in names))
    pd.testing.assert_frame_equal(predict(model, "--files", tmp_path / "list"), predict(model, names[0], names[2]))
    arguments = "index", "--files", tmp_path / "list", "--backbone", dino_name, *OPTIONS
    assert "11 indexed" in run(*arguments).stderr
    monkeypatch.setattr("ddp.library.indexer.digest_image", lambda path: pytest.fail(f"{path} is read again"))
    assert len(ddp.index(names[0], dino_name, SETTINGS)) == 1


@pytest.mark.parametrize(("content", "message"), [(b"\n", "names no file"), ("a.png".encode("utf-16"), "UTF-16")])
def test_a_bad_list_is_refused(model, tmp_path, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(ddp.DDPError, match=message):
        run("predict", model, "--files", tmp_path / "list")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_table_in_parts_goes_on_where_it_stopped(model, photos, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(ddp.cli.table, "PART_FILES", 12)
    arguments = "predict", model, photos, "--all", "--format", kind, "--output", tmp_path / "out"
    read = {"csv": pd.read_csv, "jsonl": lambda file: pd.read_json(file, lines=True), "parquet": pd.read_parquet}[kind]
    tagged = []
    tag_piece = Job.tag_piece
    monkeypatch.setattr(Job, "tag_piece", lambda job, piece: tagged.append(piece.names) or tag_piece(job, piece))

    def assert_whole(pieces):
        tagged.clear()
        result = run(*arguments)
        assert (result.exit_code, len(tagged)) == (1, pieces)
        assert "broken.png" in result.stderr
        found = pd.concat(map(read, sorted((tmp_path / "out").glob("part-*"))), ignore_index=True)
        pd.testing.assert_frame_equal(found, predict(model, photos), check_dtype=False, atol=1e-4)

    assert_whole(4)
    (tmp_path / "out/notes.txt").write_text("mine")
    sorted((tmp_path / "out").glob("part-*"))[2].unlink()
    assert_whole(1)
    tiny.picture(["red"], 77).save(photos / "blue/0.png")
    assert_whole(1)
    with pytest.raises(ddp.DDPError, match="holds a table from"):
        run(*arguments, "--threshold", 0.9)
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("nodes", "most", "expected"),
    [
        ([{"CPU": 2, "memory": 9e9}], 50, (2, {"num_cpus": 1})),
        ([{"CPU": 16, "memory": 9e9}] * 2, 50, (8, {"num_cpus": 4})),
        ([{"CPU": 16, "memory": 99e9}] * 3, 2, (2, {"num_cpus": 16})),
        ([{"CPU": 4, "memory": 9e9}, {"CPU": 16, "GPU": 2, "memory": 9e9}], 50, (2, {"num_cpus": 8, "num_gpus": 1})),
    ],
)
def test_workers_get_gpus_and_fit_in_memory(monkeypatch, nodes, most, expected):
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": own} for own in nodes])
    assert connection.plan_workers("auto", most) == expected


def watch(command, kill_worker=False):
    """Until it ends. It gives the addresses of all its processes' sockets, and whether a busy worker was killed."""
    addresses, killed = set(), False
    while command.poll() is None:
        for child in psutil.Process(command.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                title = " ".join(child.cmdline())
                assert "dashboard.py" not in title
                addresses |= {
                    own.ip for socket in child.net_connections() for own in (socket.laddr, socket.raddr) if own
                }
                if kill_worker and not killed and title.startswith("ray::Map") and child.memory_info().rss > 3e8:
                    child.kill()
                    killed = True
        time.sleep(0.2)
    return addresses, killed


def test_ray_indexes_as_one_process_does_and_stays_on_loopback(photos, dino_name, empty_store, tmp_path, monkeypatch):
    with process("index", photos, "--ray=local", "--backbone", dino_name, *OPTIONS) as command:
        addresses, _ = watch(command)
        log = command.stderr.read()
    assert command.returncode == 1
    assert log.splitlines()[-3:] == [
        f"Ray's workers: {min(count_processors(), 3)}.",
        f"Left out: {photos}/green/broken.png: not an image",
        "Photographs: 40 indexed, 40 of them newly encoded; 1 unreadable.",
    ]
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    library = ddp.index(photos, dino_name, SETTINGS)
    assert library.encoded == 0
    monkeypatch.setenv("DDP_CACHE", str(tmp_path / "alone"))
    np.testing.assert_allclose(read_all(library), read_all(ddp.index(photos, dino_name, SETTINGS)), atol=1)


@pytest.mark.long
def test_ray_predicts_as_one_process_does_and_outlives_a_worker(model, photos, empty_store, tmp_path):
    arguments = "predict", model, photos, "--all", "--ray=local"
    with process(*arguments, "--format=parquet", "--output", tmp_path / "out") as command:
        assert watch(command, kill_worker=True)[1]
        assert "40 tagged" in command.stderr.read()
    expected = predict(model, photos)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), expected, atol=1e-4)
    printed, _ = process(*arguments, "--format=csv", "--xmp").communicate()
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected, atol=1e-4)
    assert len(list(photos.rglob("*.xmp"))) == expected.groupby("image").present.any().sum()


DEADLY = """
import os
from ddp.cluster.connection import connect
from ddp.cluster.pieces import map_pieces
from ddp.library.files import Files

def work(piece):
    return os._exit(1) if piece.names == ["deadly.png"] else piece.names

with connect("local"):
    for names in map_pieces(lambda: work, [Files(names=["good.png"]), Files(names=["deadly.png"])], "cpu"):
        print(*names)
"""


@pytest.mark.long
def test_a_file_that_kills_every_worker_is_named_and_no_notice_spoils_the_table():
    done = subprocess.run([sys.executable, "-c", DEADLY], capture_output=True, text=True, timeout=300)
    assert done.stdout == "good.png\n"
    assert "Worker after worker died on the 1 files from deadly.png on." in done.stderr


@pytest.mark.long
def test_ray_runs_a_grid_whose_experiments_dvc_shows(tmp_path, table, clip_name):
    project = Project(tmp_path)
    grid = {"data": str(table), "backbone": clip_name, "recipe": "fast", "scenarios": ["B0-C2"]}
    grid |= {"orders": ["sorted", ["no class"], 1], "methods": ["gated"], "settings": {"runtime.device": "cpu"}}
    (tmp_path / "grid.yaml").write_text(json.dumps(grid))
    command = [sys.executable, "-m", "ddp", "compare", "grid.yaml", "--format=csv", "--ray=local"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 of 3 experiments have no result" in done.stderr and "no class" in done.stderr
    assert pd.read_csv(io.StringIO(done.stdout)).runs.tolist() == [2]
    assert project.run("dvc", "exp", "show", "--csv").count("b0-c2-") == 2
    assert "Experiments to run: 1," in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr


def test_a_name_that_is_no_utf8_is_in_every_table(model, photos):
    odd = (photos / "red/0.png").rename(photos / "red/caf\udce9.png")
    assert str(odd) in ddp.load(model).predict(photos / "red").image.tolist()
    table = pd.read_parquet(io.BytesIO(run("predict", model, odd, "--all", "--format=parquet").stdout_bytes))
    assert table.image[0].endswith("caf\\udce9.png")


def test_a_drive_that_is_not_mounted_costs_no_part(model, photos, tmp_path):
    arguments = "predict", model, photos, "--output", tmp_path / "out"
    run(*arguments)
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    photos.rename(tmp_path / "away")
    with pytest.raises(ddp.DDPError, match="no file or folder"):
        run(*arguments)
    photos.mkdir()
    with pytest.raises(ddp.DDPError, match="holds no photographs"):
        run(*arguments)
    assert before and before == {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
