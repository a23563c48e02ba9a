"""The review page's main path in Firefox, which Mozilla's Marionette drives."""

import pytest

import ddp
from tests import tiny
from tests.programs import program, tags
from tests.test_review import until
from tests.test_review_browser import serving

pytestmark = pytest.mark.long


@pytest.fixture
def firefox(tmp_path):
    from marionette_driver.marionette import Marionette

    browser = Marionette(bin=program("firefox-esr", "firefox"), port=0, headless=True, gecko_log=str(tmp_path / "log"))
    browser.start_session()
    yield browser
    browser.cleanup()
    browser.instance.profile.cleanup()


def test_from_a_photograph_to_checked_tags(firefox, tmp_path, dino_name):
    def find(selector, text=""):
        """Once it is shown, and can be used."""
        script = """return [...document.querySelectorAll(arguments[0])].find((own) =>
            own.checkVisibility() && !own.closest("[inert], :disabled") && own.textContent.includes(arguments[1]))"""
        return until(lambda: firefox.execute_script(script, [selector, text]))

    def press(key):
        firefox.actions.sequence("key", "keyboard").send_keys(key).perform()

    folder = tiny.write_library(tmp_path / "photos", each=10)
    model = tmp_path / "model.safetensors"
    with serving(model, folder, dino_name) as address:
        firefox.navigate(address)
        find("#photos", "40")
        find('.tile[title="red/0.png"] button').click()
        find("#make-name").send_keys("red")
        find("#make button").click()
        find("#undo", "making red")
        find("[data-view=check]").click()
        find("#start-check").click()
        for position in range(1, 31):
            find("#position", f"{position} of 30")
            until(lambda: firefox.execute_script("return !document.getElementById('viewer-classes').inert"))
            until(lambda: firefox.execute_script("return document.getElementById('large').complete"))
            press("y" if find("#viewer-name").text.startswith("red") else "n")
        find("#standing", "by 30 checked answers")
        press("z")
        find("#standing", "by 29 checked answers")
        find("#redo").click()
        find("#standing", "by 30 checked answers")
        find("#open-sidecars").click()
        find("#write-sidecars").click()
        find("#sidecars-status", "Done")
    assert len(list(folder.rglob("*.xmp"))) == ddp.load(model).predict(folder).present.sum()
    assert tags(folder / "red/0.png.xmp") == [["red"]] * 3
