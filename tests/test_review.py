"""The review page's server: its figures against `predict`, its guards, and other commands beside it."""

import shutil
import threading
import time
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import ddp
from ddp.data.images import digest_image
from ddp.features.encoder import Encoder
from ddp.library.indexer import Indexer
from ddp.model.history import lock
from ddp.review.app import create_app
from ddp.review.server import listen, open_browser
from ddp.review.session import ReviewSession
from ddp.review.store import ModelStore
from tests import tiny
from tests.programs import exiftool, tags
from tests.test_cli import run

SETTINGS = {"runtime.device": "cpu", "backbone.image_size": 64}  # large enough for regions
BASE = "http://127.0.0.1:8461"


def key(path):
    return digest_image(path)[:32]


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Page:
    def __init__(self, session):
        self.client = create_app(session, 8461, "token").test_client()

    def get(self, path, **options):
        return self.client.get(path, **{"base_url": BASE} | options)

    def __call__(self, path, status=200, **asked):
        response = self.client.post(f"/token/api/{path}", base_url=BASE, json=asked)
        assert response.status_code == status, response.text
        return response.json

    def settle(self):
        def settled():
            state = self("state")
            return state["reading"]["finished"] and all(own["scored"] == state["photos"] for own in state["classes"])

        until(settled)

    def scores(self, name):
        self.settle()
        keys = [photo["key"] for photo in self("grid")["photos"]]
        return {key: next(own for own in self("photo", photo=key)["classes"] if own["name"] == name) for key in keys}


@contextmanager
def reviewing(model, folder, backbone):
    tagger = ddp.load(model) if model.exists() else ddp.create(backbone, settings=SETTINGS)
    session = ReviewSession(ModelStore(model, tagger, {}), folder)
    session.start()
    try:
        yield Page(session)
    finally:
        session.stop()


@pytest.fixture
def folder(tmp_path):
    return tiny.write_library(tmp_path / "photos", each=8)


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def page(model, folder, siglip_name):
    with reviewing(model, folder, siglip_name) as page:
        page.settle()
        page("change/make", name="red", like=[key(folder / f"red/{index}.png") for index in range(3)])
        yield page


def assert_as_predict(page, model, folder, name):
    table = ddp.load(model).predict(folder)
    shown = page.scores(name)
    for image, score, present in table[table["class"] == name][["image", "score", "present"]].values:
        own = shown[key(folder / image)]
        assert own["tagged"] == present
        assert own["score"] == pytest.approx(score, abs=1e-3)
    assert page("grid", view="tagged", identity=name)["total"] == table[table["class"] == name].present.sum()


def test_the_page_does_what_search_teach_and_ask_do(page, model, folder, siglip_name):
    twin = ddp.create(siglip_name, settings=SETTINGS)
    twin.teach("red", like=[folder / f"red/{index}.png" for index in range(3)], library=folder)
    twin.teach("red", like=folder / "red/5.png", unlike=folder / "blue/0.png", library=folder)
    page("change/answer", identity="red", answers={key(folder / "red/5.png"): True, key(folder / "blue/0.png"): False})
    np.testing.assert_allclose(ddp.load(model).predict(folder).score, twin.predict(folder).score, atol=2e-3)
    assert_as_predict(page, model, folder, "red")

    asked = [photo["name"] for photo in page("grid", view="questions", identity="red")["photos"]]
    assert [str(folder / name) for name in asked[:5]] == list(twin.ask("red", folder, top=5).image)
    for query, arguments in [
        ({"text": "cat"}, ["cat"]),
        ({"like": [key(folder / "green/0.png")]}, [None, folder / "green/0.png"]),
    ]:
        expected = ddp.search(folder, *arguments, backbone=siglip_name, settings=SETTINGS).score
        found = [photo["score"] for photo in page("grid", view="search", **query)["photos"][:20]]
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_an_answer_can_be_changed_and_taken_back(page, folder):
    blue = key(folder / "blue/0.png")
    for answer, answered in [(True, 4), (False, 4), (None, 3)]:
        page("change/answer", identity="red", answers={blue: answer})
        assert page.scores("red")[blue]["answer"] is answer
        assert page("grid", view="answered", identity="red")["total"] == answered


@pytest.mark.parametrize(("name", "shift"), [("red", 11), ("green", -11)])
def test_a_threshold_moves_as_its_preview_says(page, model, folder, name, shift):
    run("learn", model, folder, "--classes", "green,blue")
    before = page.scores(name)
    preview = page("grid", view="threshold", identity=name, shift=shift)
    page("change/threshold", identity=name, shift=shift)
    after = page.scores(name)
    changed = {key for key in before if before[key]["tagged"] != after[key]["tagged"]}
    assert changed and changed == {photo["key"] for photo in preview["photos"]}
    assert preview["tagged"] == sum(own["tagged"] for own in after.values())
    assert_as_predict(page, model, folder, name)
    assert f"threshold moved by {shift:+}" in run("info", model).stdout
    page("change/threshold", identity=name, shift=0)
    assert page.scores(name) == before


def test_a_learn_beside_it_loses_no_class(page, model, folder):
    seen = page("state")["version"]
    run("learn", model, folder, "--classes", "green,blue")
    assert "elsewhere" in page("change/undo", 400, version=seen)["error"]
    page("change/answer", identity="red", answers={key(folder / "blue/0.png"): False})
    assert ddp.load(model).classes == ["red", "green", "blue"]
    assert_as_predict(page, model, folder, "green")
    page("change/undo", version=page("state")["version"])
    assert page("state")["undo"] is None
    page("change/undo", 400, version=page("state")["version"])
    assert ddp.load(model).classes == ["red", "green", "blue"]


def test_while_another_command_has_the_file_the_page_reads_and_an_answer_must_wait(page, model, folder):
    held, done = threading.Event(), threading.Event()

    def hold():
        with lock(model):
            held.set()
            done.wait()

    threading.Thread(target=hold, daemon=True).start()
    held.wait()
    assert (
        "Another command"
        in page("change/answer", 503, identity="red", answers={key(folder / "red/7.png"): True})["error"]
    )
    assert page("grid", view="tagged", identity="red")["total"]
    done.set()


def test_rename_remove_and_undo(page, model):
    before = model.read_bytes()
    page("change/rename", identity="red", name="<b>")
    assert "already" in page("change/make", 400, name=" <b> ", text="cat")["error"]
    page("change/remove", identity="red")
    assert page("state")["classes"] == []
    for undone in ("removing <b>", "renaming red"):
        state = page("state")
        assert state["undo"]["what"] == undone
        page("change/undo", version=state["version"])
    assert model.read_bytes() == before


def test_answers_that_were_saved_together_are_undone_one_by_one(page, folder):
    keys = [key(folder / f"blue/{index}.png") for index in range(2)]
    page("change/answer", identity="red", answers={keys[0]: False, keys[1]: False})
    for left in (1, 0):
        page("change/undo", version=page("state")["version"])
        assert sum(own["answer"] is False for own in page.scores("red").values()) == left


def test_a_model_that_cannot_be_written_asks_for_the_answer_again(page, model, folder):
    model.chmod(0o444)
    assert (
        "write-protected"
        in page("change/answer", 503, identity="red", answers={key(folder / "red/7.png"): True})["error"]
    )


def test_a_model_without_a_class_or_a_background_opens_again(model, folder, dino_name):
    for _ in range(2):
        with reviewing(model, folder, dino_name) as page:
            page.settle()
            page("change/make", name="red", like=[key(folder / "red/0.png")])
            page("change/undo", version=page("state")["version"])
            assert page("state")["classes"] == []


def test_a_model_file_that_goes_wrong_is_reported_and_not_overwritten(page, model, folder, dino_name):
    good = model.read_bytes()
    model.write_bytes(good[:-10])
    assert "damaged" in page("change/answer", 503, identity="red")["error"]
    model.unlink()
    ddp.create(dino_name).teach("x", like=folder / "red", library=folder).save(model)
    assert "another backbone" in page("change/remove", 503, identity="x")["error"]
    model.write_bytes(good)
    assert page("state")["classes"][0]["name"] == "red"


def test_it_is_usable_while_indexing(model, folder, siglip_name, empty_store, monkeypatch):
    encode, allowed = Indexer._encode, threading.Semaphore(0)
    monkeypatch.setattr(Indexer, "_encode", lambda *arguments: allowed.acquire(timeout=60) and encode(*arguments))
    with reviewing(model, folder, siglip_name) as page:
        assert page("grid")["total"] == 0
        page("grid", 503, view="search", text="cat")
        allowed.release(2)
        until(lambda: page("state")["reading"] == {"done": 16, "total": 32, "finished": False})
        page("change/make", name="blue", like=[key(folder / "blue/0.png")])
        page("change/answer", 503, identity="blue", answers={key(folder / "red/0.png"): False})
        assert page("state")["classes"][0]["scored"] == 16
        allowed.release(2)
        assert_as_predict(page, model, folder, "blue")


def test_sidecars_are_those_of_predict_and_need_a_current_preview(page, model, folder, tmp_path):
    def finished():
        return until(lambda: (run := page("state")["sidecars"])["finished"] and run)["counts"]

    page("change/write-sidecars", 400)
    page("change/preview-sidecars")
    finished()
    page("change/answer", identity="red", answers={key(folder / "red/0.png"): False})
    assert "preview" in page("change/write-sidecars", 400)["error"]
    page("change/preview-sidecars")
    preview = finished()
    assert not list(folder.rglob("*.xmp"))
    page("change/write-sidecars")
    assert finished() == preview
    assert len(list(folder.rglob("*.xmp"))) == preview["new"] > 0
    assert "0 new, 0 changed, 0 deleted" in run("predict", model, folder, "--xmp").stderr


def test_copies_bad_files_and_upright_thumbnails(model, tmp_path, siglip_name, empty_store):
    folder = tmp_path / "odd"
    folder.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (2000, 1000), "red").save(folder / "a.jpg", exif=exif)
    shutil.copy(folder / "a.jpg", folder / "b.jpg")
    (folder / "bad.jpg").write_text("no")
    with reviewing(model, folder, siglip_name) as page:
        page.settle()
        assert page("state")["unreadable"] == 1
        [photo] = page("grid", page=7)["photos"]
        assert photo["copies"] == 2
        assert Image.open(BytesIO(page.get(f"/token/small/{photo['key']}").data)).size == (180, 360)
        assert Image.open(BytesIO(page.get(f"/token/large/{photo['key']}").data)).size == (900, 1800)
        for name in ("a.jpg", "b.jpg"):
            tiny.picture(["blue"], 0).save(folder / name)
        assert page.get(f"/token/small/{photo['key']}").status_code == 200
        assert page.get(f"/token/large/{photo['key']}").json["error"]
    assert not any(path.read_bytes().startswith(b"\xff\xd8\xff") for path in empty_store.rglob("*.*"))


def test_only_its_own_page_is_admitted(page, model, tmp_path):
    assert page.get("/token/").status_code == page.get("/token/", base_url="http://localhost:8461").status_code == 200
    for path in ("/", "/main.js", "/toke/", "/tökén/", "/tokens/api/state"):
        assert page.get(path).status_code == 403
    for host in ("example.test:8461", "127.0.0.1:1", "127.0.0.1"):
        assert page.get("/token/", base_url=f"http://{host}").status_code == 403
    before = model.read_bytes()
    for origin in ("http://example.test", "http://127.0.0.1:1", "null"):
        asked = {"base_url": BASE, "headers": {"Origin": origin}, "json": {"name": "red"}}
        assert page.client.post("/token/api/change/remove", **asked).status_code == 403
    assert model.read_bytes() == before

    tiny.picture(["red"], 99).save(tmp_path / "outside.png")
    for path in (
        "../app.py",
        "..%2fapp.py",
        f"large/{key(tmp_path / 'outside.png')}",
        "large/..%2foutside.png",
        "small/x",
    ):
        assert page.get(f"/token/{path}").status_code in (400, 404)
    for asked in (
        {"page": -1},
        {"view": "other"},
        {"like": [3]},
        {"shift": 1e9},
        {"view": "tagged", "identity": "none"},
    ):
        assert page("grid", 400, **asked)["error"]


def test_it_listens_on_loopback_and_names_a_port_that_is_taken(model, folder):
    with listen(None) as first, listen(None) as second:
        assert first.getsockname()[0] == second.getsockname()[0] == "127.0.0.1"
        with pytest.raises(ddp.DDPError, match="--port"):
            run("review", model, folder, "--port", first.getsockname()[1])
    with pytest.raises(ddp.DDPError, match="no folder"):
        run("review", model, folder / "missing")
    assert not model.exists()


def test_the_browser_gets_the_token_through_a_file(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    open_browser("http://127.0.0.1:8461/secret/", tmp_path)
    assert until(lambda: opened) == [(tmp_path / "review.html").as_uri()]
    assert "url=http://127.0.0.1:8461/secret/" in (tmp_path / "review.html").read_text()


def test_on_apples_gpu_one_thread_computes_at_a_time(model, tmp_path, siglip_name, monkeypatch):
    threads = []
    encode = Encoder.finish

    def watched(encoder, x, *boxes):
        threads.append(threading.get_ident())
        time.sleep(0.05)
        assert threads.pop() == threading.get_ident() and not threads
        return encode(encoder, x, *boxes)

    folder = tiny.write_library(tmp_path / "many", each=20, seed=9)
    monkeypatch.setattr("ddp.review.session.ONE_THREAD_DEVICES", ["cpu"])
    monkeypatch.setattr(Encoder, "finish", watched)
    with reviewing(model, folder, siglip_name) as page:
        until(lambda: page("state")["photos"])
        page("change/make", name="red")
        while not page("state")["reading"]["finished"]:
            page("where", identity="red", photo=key(folder / "blue/0.png"))
        assert page("state")["failure"] is None


def test_an_answer_holds_for_a_photograph_that_was_rated_since(model, tmp_path, siglip_name):
    folder = tiny.write_library(tmp_path / "rated", each=3)
    photo = folder / "red/0.png"
    ddp.create(siglip_name, settings=SETTINGS).teach("red", like=folder / "red/1.png", unlike=photo).save(model)
    exiftool("-overwrite_original", "-XMP:Rating=5", photo)
    with reviewing(model, folder, siglip_name) as page:
        assert page.scores("red")[key(photo)]["answer"] is False
        page("change/answer", identity="red", answers={key(photo): None})
        assert page.scores("red")[key(photo)]["answer"] is None


def step(page, kind):
    page(f"change/{kind}", version=page("state")["version"])


def test_what_is_undone_can_be_redone(page, model, folder):
    keys = [key(folder / f"blue/{index}.png") for index in range(2)]
    page("change/answer", identity="red", answers=dict.fromkeys(keys, False))
    page("change/rename", identity="red", name="rot")
    before = ddp.load(model).predict(folder)
    for _ in range(4):
        step(page, "undo")
    assert ddp.load(model).classes == []
    for what in ("making red", "a No for red", "a No for red", "renaming red"):
        assert page("state")["redo"]["what"] == what
        step(page, "redo")
    assert page("state")["redo"] is None
    assert list(ddp.load(model).predict(folder)["class"]) == list(before["class"])
    np.testing.assert_allclose(ddp.load(model).predict(folder).score, before.score, atol=1e-4)


def test_an_answer_follows_its_class_through_a_renaming_by_another_command(page, model, folder):
    run("rename", model, "red", "rot")
    run("teach", model, "red", "--like", folder / "green/0.png")
    page("change/answer", identity="red", answers={key(folder / "blue/0.png"): False})
    assert [False in own.answers.values() for own in ddp.load(model).state.records.values()] == [True, False]
    assert len({own["identity"] for own in page("state")["classes"]}) == 2
    run("remove", model, "rot")
    assert "removed" in page("change/answer", 400, identity="red", answers={})["error"]


def test_it_follows_the_folder(page, model, folder):
    before = [photo["name"] for photo in page("grid")["photos"]]
    tiny.picture(["red"], 77).save(folder / "added.png")
    tiny.picture(["red"], 78).save(folder / "blue/1.png")
    (folder / "green/2.png").unlink()
    (folder / "clip.mov").touch()
    until(lambda: page("state")["skipped"] and page("state")["photos"] == 32)
    assert_as_predict(page, model, folder, "red")
    names = [photo["name"] for photo in page("grid")["photos"]]
    assert names == [name for name in before if name not in ("blue/1.png", "green/2.png")] + ["added.png", "blue/1.png"]
    assert page("left-out")["files"] == ["clip.mov: ddp does not read this kind (video)"]


def test_a_class_stands_as_quality_says(page, model, folder):
    assert page("state")["classes"][0]["standing"]["next"] == "answer"
    page("change/check", identity="red")
    drawn = page("grid", view="check", identity="red")["photos"]
    assert len(drawn) == page("state")["classes"][0]["standing"]["drawn"] == 29
    page("change/answer", identity="red", answers={own["key"]: own["name"].startswith("red") for own in drawn[:21]})
    standing = page("state")["classes"][0]["standing"]
    table = ddp.load(model).quality(folder)
    assert (standing["checked"], standing["drawn"], standing["next"]) == (21, 8, table.attrs["next"]["red"])
    for column in ("tagged", "precision", "low", "high"):
        assert standing[column] == pytest.approx(table[column][0], abs=0.02)


def test_each_class_is_written_left_or_taken_out(page, model, folder):
    def write(**choices):
        for what in ("preview", "write"):
            page(f"change/{what}-sidecars", choices=choices)
            until(lambda: page("state")["sidecars"]["finished"])
        return page("state")["sidecars"]["tags"]

    page("change/make", name="blue", like=[key(folder / f"blue/{index}.png") for index in range(3)])
    page("change/keyword", identity="red", name="Colours|Red")
    red, blue = (own["tagged"] for own in page("state")["classes"])
    assert write(blue="leave") == [["Colours|Red", red, 0]]
    assert (page("state")["undo"], page("state")["written"]) == (None, True)
    assert write(red="leave") == [["blue", blue, 0]]
    assert "Colours|Red" in tags(folder / "red/0.png.xmp")[1]
    assert write(red="remove") == [["Colours|Red", 0, red]]
