"""The review page in Chromium, served by the real command."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import ddp
from ddp.model.history import lock
from tests import tiny
from tests.conftest import ROOT
from tests.programs import program, tags
from tests.test_cli import process

pytestmark = pytest.mark.long
expect.set_options(timeout=30_000)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
REACTION = 450  # milliseconds, before which a tile that has just come takes no answer
MARKUP = '<img src=x onerror="document.title=1"> & co'


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(chromium):
    """No script may fail, and nothing may be asked of another host."""
    faults = []
    with chromium.new_context() as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        context.on("dialog", lambda dialog: dialog.accept())
        yield context.new_page()
    assert not faults


@pytest.fixture
def folder(tmp_path):
    return tiny.write_library(tmp_path / "photos", each=8)


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.safetensors"


@contextmanager
def serving(model, folder, backbone, port=0, **options):
    with process(
        "review", model, folder, "--no-browser", "--backbone", backbone, f"--port={port}", **options
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, server.stderr.read()
            yield address
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stderr.read()
    assert server.returncode == 0


def tile(page, name):
    return page.locator(f'.tile[title="{name}"]')


def make_from(page, photo, name):
    expect(page.locator("#photos")).to_have_text("32")
    expect(page.locator(".tile")).to_have_count(32)
    tile(page, photo).get_by_text("Similar").click()
    page.fill("#make-name", name)
    page.get_by_text("Make this a class").click()
    expect(page.locator("#class-name")).to_have_text(name)


def open_tab(page, view):
    page.click(f"[data-view={view}]")
    expect(page.locator(f"[data-view={view}]")).to_have_attribute("aria-current", "true")
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")


def answers(model, name):
    return sorted(ddp.load(model).state.records[name].answers.values())


def test_from_no_model_to_a_corrected_class_and_its_sidecars(page, model, folder, dino_name):
    (folder / "red/1.png").rename(folder / "red/<i>1.png")
    shutil.copy(ROOT / "tests/sidecars/darktable.xmp", folder / "red/0.png.xmp")
    with serving(model, folder, dino_name) as address:
        page.goto(address)
        make_from(page, "red/0.png", "red")

        for answered in range(1, 32):
            open_tab(page, "questions")
            expect(page.locator("#saving")).to_have_text("Saved")
            page.wait_for_timeout(REACTION)
            first = page.locator(".tile[data-answer=null]").first
            is_red = first.get_attribute("title").startswith("red")
            if answered % 2:
                first.get_by_text("Yes" if is_red else "No").click()
            else:
                first.press("y" if is_red else "n")
            expect(page.locator("#answered")).to_have_text(str(answered + 1))
        expect(page.locator("#empty")).to_have_text("Every photograph has an answer.")
        expect(page.locator("#tagged")).to_have_text("8")

        open_tab(page, "tagged")
        tile(page, "red/<i>1.png").locator("img").click()
        expect(page.locator("#viewer-name")).to_have_text("red/<i>1.png")
        expect(page.locator("#where")).to_be_visible()
        page.keyboard.press("n")
        expect(page.locator("#tagged")).to_have_text("7")
        page.keyboard.press("Escape")
        page.keyboard.press("z")
        expect(page.locator("#tagged")).to_have_text("8")

        page.click("#rename")
        page.fill("#new-name", MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#class-name")).to_have_text(MARKUP)
        expect(page).to_have_title(f"{MARKUP} · ddp review")

        page.click("#open-sidecars")
        expect(page.locator("#sidecars-counts")).to_contain_text("7to make1to change24need nothing")
        assert len(list(folder.rglob("*.xmp"))) == 1
        page.get_by_text("Write 8 sidecars").click()
        expect(page.locator("#sidecars-status")).to_contain_text("Done")
    assert sorted(folder.rglob("*.xmp")) == sorted(path.with_suffix(".png.xmp") for path in folder.glob("red/*.png"))
    assert tags(folder / "red/2.png.xmp") == [[MARKUP]] * 3
    assert tags(folder / "red/0.png.xmp")[0] == [MARKUP, "holiday", "places/Besançon"]


def test_words_the_threshold_and_removing(page, model, folder, siglip_name):
    with serving(model, folder, siglip_name) as address:
        page.goto(address)
        expect(page.locator("#photos")).to_have_text("32")
        page.fill("#words", "hot dog")
        page.keyboard.press("Enter")
        page.get_by_text("Make this a class").click()
        expect(page.locator("#evidence")).to_contain_text("the words 'hot dog'")

        page.click("#all")
        make_from(page, "green/0.png", "green")
        open_tab(page, "threshold")
        page.fill("#shift", "-12")
        expect(page.locator("#effect")).to_contain_text("would gain the tag")
        expected = int(page.inner_text("#tagged")) + page.locator(".tile").count()
        page.click("#apply")
        expect(page.locator("#tagged")).to_have_text(str(expected))
        page.reload()
        expect(page.locator("#shift")).to_have_value("-12")

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.click("#remove")
        expect(page.locator("#classes a")).to_have_count(1)
        page.click("#undo")
        expect(page.locator("#classes a")).to_have_count(2)
    assert ddp.load(model).predict(folder).query("`class` == 'green'").present.sum() == expected


def test_no_answer_is_lost_to_a_reload_a_second_tab_another_command_or_a_restart(page, model, folder, dino_name):
    with serving(model, folder, dino_name) as address:
        page.goto(address)
        make_from(page, "red/0.png", "red")
        open_tab(page, "questions")
        other = page.context.new_page()
        other.goto(page.url)
        with lock(model):
            page.locator(".tile").nth(0).press("n")
            other.locator(".tile").nth(1).press("y")
            expect(page.locator("#trouble")).to_contain_text("Another command is changing")
            other.close()
            page.reload()
            expect(page.locator("#trouble")).to_contain_text("keeps 2 answers")
        expect(page.locator("#answered")).to_have_text("3")
        expect(page.locator("#saving")).to_have_text("Saved")
    page.wait_for_timeout(REACTION)
    page.locator(".tile[data-answer=null]").first.press("n")
    expect(page.locator("#trouble")).to_contain_text("not running")
    with serving(model, folder, dino_name, urlsplit(address).port) as again:
        expect(page.locator("#trouble")).to_contain_text("new address")
        other = page.context.new_page()  # the old tab stays open, and must not be in the way
        other.goto(f"{again}#name=red")
        expect(other.locator("#answered")).to_have_text("4")
    assert answers(model, "red") == [False, False, True, True]


def test_a_misclick_can_be_corrected_on_the_same_photograph(page, model, folder, dino_name):
    with serving(model, folder, dino_name) as address:
        page.goto(address)
        make_from(page, "red/0.png", "red")
        open_tab(page, "questions")
        others = [own.get_attribute("title") for own in page.locator(".tile").all()[1:]]
        for answer, evidence in [("Yes", "2 yes and 0 no"), ("No", "1 yes and 1 no")]:
            page.locator(".tile").first.get_by_text(answer).click()
            expect(page.locator("#evidence")).to_contain_text(evidence)
            expect(page.locator("#saving")).to_have_text("Saved")
        page.mouse.move(0, 0)
        expect(page.locator(".tile[data-answer=false]")).to_have_count(0)
        assert [own.get_attribute("title") for own in page.locator(".tile").all()[1:]] == others


def test_a_folder_without_photographs_says_so(page, model, tmp_path, dino_name):
    (tmp_path / "bad.jpg").write_text("no")
    with serving(model, tmp_path, dino_name) as address:
        page.goto(address)
        expect(page.locator("#empty")).to_contain_text("no photograph")
        expect(page.locator("#unreadable")).to_contain_text("bad.jpg: not an image")


def test_the_page_works_from_a_wheel(page, model, folder, dino_name, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ddp", source / "ddp", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = subprocess.check_output([sys.executable, "-c", "import ddp; print(ddp.__file__)"], text=True, **options)
    assert where.startswith(str(site))
    with serving(model, folder, dino_name, **options) as address:
        page.goto(address)
        make_from(page, "red/0.png", "red")
