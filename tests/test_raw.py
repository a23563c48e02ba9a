"""Real RAW files: their pictures, their pairs and their sidecars."""

import shutil

import numpy as np
import pytest
import rawpy

from ddp import DDPError
from ddp.data.images import open_image, squash
from ddp.readers.walk import Walk
from ddp.sidecars.embedded import Embedded
from ddp.sidecars.record import Scope
from tests import tiny
from tests.programs import fields, tags
from tests.test_sidecars import SAMPLES, edit, write


@pytest.fixture
def files(real, tmp_path):
    return shutil.copytree(real("photo_files") / "photo_files", tmp_path / "files")


def list_sidecars(folder):
    return sorted(path.name for path in folder.glob("*.xmp"))


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize(("name", "sides"), [("canon_eos_6d.dng", [683, 1024]), ("RAW_NIKON_D1.NEF", [662, 1006])])
def test_the_picture_is_upright_and_no_thumbnail(files, name, sides, orientation):
    path = files / "raw" / name
    upright = np.asarray(squash(open_image(path), 16))
    edit(path, "-m", f"-IFD0:Orientation#={orientation}")
    turned = open_image(path)
    assert sorted(turned.size) == sides
    np.testing.assert_allclose(squash(turned, 16), np.rot90(upright, {1: 0, 3: 2, 6: -1, 8: 1}[orientation]), atol=3)
    with rawpy.imread(str(path)) as raw:
        developed = raw.postprocess(half_size=True)
    assert (turned.width > turned.height) == (developed.shape[1] > developed.shape[0])


def test_a_file_without_a_picture_says_so(files):
    for path in (files / "raw-without-picture").iterdir():
        with pytest.raises(DDPError, match="no picture in it can be read"):
            open_image(path)


def test_a_pair_is_one_photograph(tmp_path):
    for name in ("a.CR2", "a.jpg", "b.NEF", "b.mov", "inner/a.CR2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for exclude, expected in [([], "a.jpg"), (["*.jpg"], "a.CR2")]:
        walk = Walk(exclude)
        assert list(walk.images(tmp_path)) == [tmp_path / name for name in (expected, "b.NEF", "inner/a.CR2")]
        assert list(walk.skipped.values()) == ["video"]


@pytest.mark.parametrize("with_jpeg", [False, True])
def test_a_raw_file_gets_the_sidecar_that_every_program_reads(files, tmp_path, with_jpeg):
    photo = raw = shutil.copy(files / "raw/RAW_NIKON_D1.NEF", tmp_path / "a.NEF")
    edit(raw, "-m", "-IPTC:Keywords=old", "-XMP:Rating=4")
    if with_jpeg:
        tiny.picture(["red"], 0).save(photo := tmp_path / "a.jpg")
    assert write(photo, "cat") == write(photo, "dog") == []
    assert list_sidecars(tmp_path) == ["a.xmp"]
    assert tags(tmp_path / "a.xmp") == [["dog", "old"]] * 3
    assert fields(tmp_path / "a.xmp").items() >= {"XMP-xmp:Rating": 4}.items()
    assert "NIKON" in fields(tmp_path / "a.xmp")["XMP-dc:Rights"]
    write(photo, scope=Scope())
    assert not list_sidecars(tmp_path)


def test_no_new_sidecar_hides_another_programs(tmp_path):
    tiny.picture(["red"], 0).save(tmp_path / "a.jpg")
    (tmp_path / "a.CR2").touch()
    shutil.copy(SAMPLES / "digikam.xmp", tmp_path / "a.jpg.xmp")
    write(tmp_path / "a.jpg", "dog")
    assert list_sidecars(tmp_path) == ["a.CR2.xmp", "a.jpg.xmp"]
    assert tags(tmp_path / "a.CR2.xmp") == [["dog"]] * 3


@pytest.mark.parametrize("name", ["CanonRaw.cr2", "CanonRaw.cr3", "FujiFilm.raf"])
def test_each_kind_of_file_gives_its_creator_and_keywords(files, name):
    path = files / "raw-without-picture" / name
    edit(path, "-m", "-IFD0:Artist=Åsa", "-XMP:Subject=Bär")
    embedded = Embedded.of(path)
    assert ["Åsa"] in embedded.older.values()
    assert "Bär".encode() in embedded.xmp
