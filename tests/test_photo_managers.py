"""The real darktable and digiKam, over tagging, retagging and `untag`."""

import shutil

import pytest

from ddp.sidecars.record import Scope
from tests import tiny
from tests.conftest import ROOT
from tests.photo_managers import Darktable, Digikam
from tests.programs import exiftool, fields
from tests.test_sidecars import edit, write

pytestmark = pytest.mark.long

WASHINGTON = "Washington, D.C."
RUNS = (["cat", WASHINGTON], ["dog"], None)  # the last is `untag`


@pytest.fixture
def photos(tmp_path):
    """Each keeps what the user has said of it in another place."""
    folder = tmp_path / "photos"
    folder.mkdir()
    paths = [folder / f"{name}.jpg" for name in ("exif", "xmp", "shared", "edited", "plain")]
    for seed, path in enumerate(paths):
        tiny.picture(["red"], seed).resize((200, 200)).save(path)
        edit(path, f"-EXIF:DateTimeOriginal=2001:02:03 04:05:0{seed}")
    edit(paths[0], "-EXIF:Artist=Åsa", "-EXIF:Copyright=© Åsa", "-EXIF:Rating=4", "-IPTC:Caption-Abstract=A caption")
    edit(paths[0], "-IPTC:Keywords=lake")
    edit(paths[1], "-XMP:Title=Roof", "-XMP:Label=Red", "-XMP:Rating=2", "-XMP:Creator=Bo", "-XMP:Subject=roof")
    exiftool("-XMP:Rating=3", "-XMP:Label=Red", "-XMP:Subject=mine", folder / "shared.xmp")
    shutil.copy(ROOT / "tests/sidecars/digikam.xmp", folder / "edited.jpg.xmp")
    return paths


def tag_all(photos, wanted):
    for photo in photos:
        assert write(photo, *wanted or [], scope=Scope("@model", wanted) if wanted else Scope()) == []


def test_darktable_imports_the_tags_and_all_that_it_did_before(photos, tmp_path):
    def imported(name):
        return Darktable(tmp_path / name, "write_sidecar_files=never").import_files(*photos)

    before = imported("before")
    assert before["exif.jpg", 0] == ({"lake"}, "4;Åsa;© Åsa;A caption;;false")
    for number, wanted in enumerate(RUNS):
        tag_all(photos, wanted)
        ours = {name.replace(",", "‚") for name in wanted or []}
        assert imported(str(number)) == {key: (tags | ours, rest) for key, (tags, rest) in before.items()}
        if not number:
            Darktable(tmp_path / "export").export(photos[0], tmp_path / "exported.jpg")
            assert "© Åsa" in exiftool("-s3", "-Rights", "-Copyright", tmp_path / "exported.jpg").decode()


def test_darktable_keeps_its_edits_by_the_steps_of_the_docs(photos, tmp_path):
    """Its database alone has them at first. Importing them again reads the sidecars, as "keep the XMP edit" does."""
    darktable = Darktable(tmp_path / "darktable", "write_sidecar_files=never")
    darktable.import_files(*photos, then="find('plain.jpg').rating = 5 attach(find('plain.jpg'), 'holiday')")
    darktable.options[-1] = "write_sidecar_files=on import"
    before = darktable.write_sidecars("find('plain.jpg'):duplicate()")
    history = {name: value for name, value in fields(f"{photos[4]}.xmp").items() if "History" in name}
    assert before["plain.jpg", 0] == ({"holiday"}, "5;;;;;false")
    for wanted in RUNS:
        tag_all(photos, wanted)
        ours = {name.replace(",", "‚") for name in wanted or []}
        found = darktable.import_files(*photos)
        assert {key: found[key] for key in before} == {key: (tags | ours, rest) for key, (tags, rest) in before.items()}
        if wanted == ["dog"]:
            darktable.write_sidecars("find('xmp.jpg'):duplicate() detach(find('exif.jpg'), 'dog')")
            tag_all(photos, wanted)
            assert "dog" not in darktable.import_files(*photos)["exif.jpg", 0][0]
    assert "dog" not in found["xmp.jpg", 1][0]
    assert history.items() <= fields(f"{photos[4]}.xmp").items()


def test_digikam_shows_the_tags_and_all_that_it_did_before(photos, tmp_path):
    folder = photos[0].parent
    in_use = Digikam(tmp_path / "in use", folder)
    before = in_use.scan()
    assert before["exif.jpg"]["comments"] == {"A caption"}
    known = {"cat": "Animals|cat"}  # digiKam takes a tag without levels for one of that name that it already has
    for number, wanted in enumerate(RUNS):
        tag_all(photos, wanted)
        found = (Digikam(tmp_path / str(number), folder) if number else in_use).scan()  # it never drops a tag it knows
        for name, own in before.items():
            assert found[name]["tags"] == own["tags"] | {known.get(tag, tag) for tag in wanted or []}
            assert all(values <= found[name][field] for field, values in own.items())
    assert found == before


def test_both_read_a_tag_with_levels_for_a_raw_file_and_for_a_pair(real, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    samples = real("photo_files") / "photo_files/raw"
    alone = shutil.copy(samples / "RAW_NIKON_D1.NEF", folder / "alone.NEF")
    paired = shutil.copy(samples / "canon_eos_6d.dng", folder / "pair.dng")
    tiny.picture(["red"], 0).resize((200, 200)).save(jpeg := folder / "pair.jpg")
    tiny.picture(["red"], 1).resize((200, 200)).save(plain := folder / "plain.jpg")
    edit(alone, "-m", "-XMP:Subject=old")
    tag_all([alone, jpeg, plain], ["Animals\tDog"])

    expected = {path.name: {"Animals|Dog"} for path in (paired, jpeg, plain)} | {alone.name: {"Animals|Dog", "old"}}
    found = Darktable(tmp_path / "darktable", "write_sidecar_files=never").import_files(alone, paired, jpeg, plain)
    for name, tags in expected.items():  # from Lightroom's kind of sidecar, darktable takes each level as well
        assert found[name, 0][0] == tags.union([] if name == plain.name else ["Animals", "Dog"])
    assert {name: own["tags"] for name, own in Digikam(tmp_path / "digikam", folder).scan().items()} == expected
