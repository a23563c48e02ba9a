"""The review page in Chromium, served by the real command."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import ddp
from ddp.data.images import digest_image
from ddp.model.history import lock
from tests import tiny
from tests.conftest import ROOT
from tests.programs import program, tags
from tests.test_cli import process, run
from tests.test_sidecars import edit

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
        expect(page.locator("#sidecars-counts")).to_contain_text("7 to make; 1 to change; 24 need nothing")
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
        expect(page.locator("#query")).to_have_text("“hot dog”")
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
        other.goto(f"{again}#class=red")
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
        page.get_by_text("1 file cannot be read").click()
        expect(page.locator("#left-out")).to_contain_text("bad.jpg: not an image")


def press_until(page, name, most=40):
    """Tab goes on until a control of this name has the focus."""
    focused = "document.activeElement.ariaLabel ?? document.activeElement.textContent"
    for _ in range(most):
        if re.search(name, page.evaluate(focused)):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"The Tab key does not reach {name}")


def answer_large(page, position, count, colour="red"):
    expect(page.locator("#position")).to_have_text(f"{position} of {count}")
    page.wait_for_function("() => !document.getElementById('viewer-classes').inert && large.complete")
    page.keyboard.press("y" if page.inner_text("#viewer-name").startswith(colour) else "n")


def test_from_keywords_to_checked_tags_by_keyboard_alone(page, model, tmp_path, dino_name):
    folder = tiny.write_library(tmp_path / "photos", each=20)
    first, *others = (folder / f"red/{index}.png" for index in range(10))
    edit(first, "-XMP:HierarchicalSubject=Farben|Rot", *others)
    with serving(model, folder, dino_name) as address:
        page.goto(address)
        expect(page.locator("#keywords")).to_contain_text("Farben|Rot10")
        expect(page.locator("#reading")).to_be_hidden()
        press_until(page, "^Take Farben")
        page.keyboard.press("Enter")
        expect(page.locator("#classes")).to_contain_text("not checked · next: check")
        page.keyboard.press("Enter")
        press_until(page, "^Next: check it")
        page.keyboard.press("Enter")
        for position in range(1, 31):
            answer_large(page, position, 30)
        expect(page.locator("#standing")).to_be_focused()
        expect(page.locator("#standing")).to_contain_text(re.compile(r"very likely \d+% to \d+%, by 30 checked"))
        press_until(page, "^Next: write its tags")
        page.keyboard.press("Enter")
        expect(page.get_by_label("The keyword for Rot")).to_have_value("Farben|Rot")
        expect(page.locator("#write-sidecars")).to_be_enabled()
        press_until(page, r"^Write \d+ sidecars")
        page.keyboard.press("Enter")
        expect(page.locator("#sidecars-status")).to_contain_text("Done")
        page.keyboard.press("Escape")
        page.keyboard.press("z")
        expect(page.locator("#message")).to_contain_text("cannot be undone")
    assert ddp.load(model).classes == ["Rot"]
    assert {path.parent.name for path in folder.rglob("*.xmp")} == {"red"}
    assert tags(folder / "red/15.png.xmp")[1] == ["Farben|Rot"]


def test_searching(page, model, folder, siglip_name):
    with serving(model, folder, siglip_name) as address:
        page.goto(f"{address}#page=abc&like=x&view=y&shift=z")
        make_from(page, "red/0.png", "red")
        page.fill("#words", "cat")
        page.keyboard.press("Enter")
        expect(page.locator("#query")).to_have_text("“cat”")
        page.keyboard.type(" zebra")
        expect(page.locator("#words")).to_have_value("cat zebra")

        page.click("#all")
        tile(page, "green/0.png").get_by_text("Similar").click()
        page.fill("#make-name", "mine")
        page.route("**/api/grid", lambda route: route.fulfill(json=route.fetch().json() | {"found": False}))
        page.fill("#words", "submarine")
        page.keyboard.press("Enter")
        expect(page.locator("#absent")).to_contain_text("Nothing looks like this")
        expect(page.locator(".tile, #likes button")).to_have_count(0)
        expect(page.locator("#make-name")).to_have_value("mine")
        page.get_by_text("Show the nearest anyway").click()
        expect(page.locator(".tile")).to_have_count(32)
        expect(page.locator("#figures")).to_contain_text("how well it matches")
    assert ddp.load(model).classes == ["red"]


def test_a_suggested_tag_is_taken_with_a_click(page, model, folder, siglip_name):
    offer = {"name": "hot dog", "count": 8, "photo": digest_image(folder / "red/0.png")[:32]}
    page.route("**/api/suggestions", lambda route: route.fulfill(json={"offers": [offer]}))
    with serving(model, folder, siglip_name) as address:
        page.goto(address)
        page.get_by_role("button", name="Take hot dog").dblclick()
        page.get_by_role("button", name="Open the class hot dog").click()
        expect(page.locator("#evidence")).to_contain_text("the words 'hot dog'")
        expect(page.locator("#message")).to_be_hidden()


def test_a_slip_costs_one_key(page, model, folder, dino_name):
    with serving(model, folder, dino_name) as address:
        page.goto(address)
        make_from(page, "red/0.png", "red")
        expect(page.locator("#undo")).to_have_text("Undo making red")
        other = page.context.new_page()
        other.goto(page.url)
        expect(other.locator("#class-name")).to_have_text("red")
        other.keyboard.press("z")
        expect(other.locator("#message")).to_contain_text("another tab")
        page.keyboard.press("z")
        expect(page.locator("#redo")).to_have_text("Redo making red")
        page.keyboard.press("Shift+Z")
        expect(page.locator("#class-name")).to_be_visible()

        # The last tile, and one key too many.
        open_tab(page, "questions")
        page.locator(".tile").first.press("y")
        page.locator(".tile").last.press("y")
        page.keyboard.press("n")
        expect(page.locator("#end")).to_be_focused()
        expect(page.locator("#evidence")).to_contain_text("3 yes and 0 no")

        # The class is renamed elsewhere, and that is undone.
        other.click("#rename")
        other.fill("#new-name", "rot")
        other.keyboard.press("Enter")
        expect(page.locator("#class-name")).to_have_text("rot")
        other.click("#undo")
        page.locator(".tile[data-answer=null]").nth(5).press("n")
        expect(page.locator("#class-name")).to_have_text("red")
        expect(page.locator("#evidence")).to_contain_text("3 yes and 1 no")

        # The large view.
        page.click("#all")
        page.locator("#classes a").click()
        open_tab(page, "questions")
        names = [own.get_attribute("title") for own in page.locator(".tile").all()]
        page.locator(".tile").first.press("Enter")
        answer_large(page, 1, len(names))
        expect(page.locator("#position")).to_contain_text("2 of")
        page.keyboard.press("z")
        expect(page.locator("#message")).to_contain_text("Undid a")
        expect(page.locator("#viewer-name")).to_have_text(names[0])
        expect(page.locator("#answered")).to_have_text("4")
        for key in ("ArrowRight", "ArrowRight", "Escape"):
            page.keyboard.press(key)
        expect(tile(page, names[2])).to_be_focused()
        for key in ("Enter", "s"):
            page.keyboard.press(key)
        expect(page.locator("#query")).to_have_text("Like")
        expect(page.locator("#viewer")).to_be_hidden()
    page.click("#open-sidecars")
    expect(page.locator("#sidecars-status")).to_contain_text("not running")


def test_the_slider_stays_on_the_next_page_and_each_class_is_a_choice(page, model, tmp_path, dino_name):
    folder = tiny.write_library(tmp_path / "photos", each=30)
    for colour in ("red", "blue"):
        run("teach", model, colour, "--like", folder / f"{colour}/0.png", "--library", folder, "--backbone", dino_name)
    with serving(model, folder, dino_name) as address:
        page.goto(f"{address}#class=red&view=threshold")
        expect(page.locator("#photos")).to_have_text("120")
        page.fill("#shift", "-12")
        page.click("#next")
        expect(page.locator("#range")).to_contain_text("61–")
        expect(page.locator("#shift")).to_have_value("-12")

        page.click("#open-sidecars")
        page.get_by_label("The tags of blue").select_option("Leave as is")
        page.get_by_label("The keyword for red").fill("Colours|Red")
        page.keyboard.press("Enter")
        expect(page.locator("#undo")).to_contain_text("keyword")
        expect(page.locator(".choice > small")).to_have_text([re.compile(r"adds \d+"), "no change"])
        page.click("#write-sidecars")
        expect(page.locator("#sidecars-status")).to_contain_text("Done")
    assert {tuple(tags(path)[1]) for path in list(folder.rglob("*.xmp"))[:3]} == {("Colours|Red",)}


def test_it_follows_the_folder_and_keeps_focus_and_order(page, model, folder, dino_name):
    with serving(model, folder, dino_name) as address:
        page.goto(address)
        expect(page.locator("#photos")).to_have_text("32")
        tile(page, "red/0.png").get_by_text("Similar").click()
        expect(page.locator("#query")).to_have_text("Like")
        expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
        page.mouse.move(0, 0)
        names = [own.get_attribute("title") for own in page.locator(".tile").all()]
        tile(page, names[3]).focus()
        tiny.picture(["red"], 77).save(folder / "added.png")
        (folder / "clip.mov").touch()
        expect(page.locator(".tile")).to_have_count(33)
        assert [own.get_attribute("title") for own in page.locator(".tile").all()] == [*names, "added.png"]
        expect(tile(page, names[3])).to_be_focused()
        (folder / names[5]).unlink()
        expect(tile(page, names[5])).to_have_count(0)
        page.get_by_text("1 skipped").click()
        expect(page.locator("#left-out")).to_contain_text("clip.mov")


def test_a_narrow_window_keeps_the_class_in_sight_and_every_control_has_a_name(page, model, folder, dino_name):
    tagger = ddp.create(dino_name)
    for number in range(12):
        tagger.teach(f"class {number}", like=folder / "red/0.png", library=folder)
    tagger.save(model)
    page.set_viewport_size({"width": 360, "height": 640})
    with serving(model, folder, dino_name) as address:
        page.goto(f"{address}#class=class+11&view=questions")
        expect(page.locator("#classes a").last).to_be_in_viewport()
        page.locator(".tile").nth(20).focus()
        for part in (page.locator("#class-name"), page.locator(".tile:focus .no")):
            expect(part).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        snapshots = [page.locator("body").aria_snapshot()]
        page.keyboard.press("Enter")
        expect(page.locator("#question")).to_contain_text("class 11")
        expect(page.locator("#question")).to_be_in_viewport(ratio=1)
        snapshots.append(page.locator("#viewer").aria_snapshot())
        page.keyboard.press("Escape")
        page.click("#open-sidecars")
        snapshots.append(page.locator("#sidecars").aria_snapshot())
    controls = re.findall(r"- '?(?:button|link|textbox|combobox|checkbox|slider|group)\b(.*)", "\n".join(snapshots))
    assert len(controls) > 100 and all(control.startswith(' "') for control in controls)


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
