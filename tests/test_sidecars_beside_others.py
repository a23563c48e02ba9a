"""Sidecars that other programs and other models also read and write. ExifTool does what those programs do."""

import os
import re
import shutil
import stat

import pytest

from ddp.features import catalogue
from ddp.sidecars.files import Writer
from ddp.sidecars.finding import Folder
from ddp.sidecars.planning import read_keywords
from ddp.sidecars.record import Scope
from ddp.sidecars.withdrawn import WithdrawnTags
from tests import tiny
from tests.conftest import ROOT
from tests.programs import fields, tags
from tests.test_sidecars import SAMPLES, edit, others, photo, sidecar, write

__all__ = ["photo", "sidecar"]

FORMATS = ROOT / "tests" / "formats"
WASHINGTON = "Washington, D.C."
CARRIED_OF_DRONE = {"XMP-xmp:Rating": 2, "XMP-dc:Title": "Roof", "XMP-dc:Title-de": "Dach"}


def carried(path):
    return {name: value for name, value in others(path).items() if name not in ("SourceFile", "XMP-x:XMPToolkit")}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def untag(photo):
    assert write(photo, scope=Scope()) == []


def save_as_digikam(sidecar, *names):
    """It writes every tag of its database to six fields."""
    lists = ("TagsList", "HierarchicalSubject", "Subject", "LastKeywordXMP", "CatalogSets")
    categories = "".join(f'<Category Assigned="1">{name}</Category>' for name in names)
    changes = [f"-XMP:{field}={name}" for field in lists for name in names]
    edit(sidecar, *changes, f"-XMP-acdsee:Categories=<Categories>{categories}</Categories>")


@pytest.fixture
def drone(photo):
    tiny.picture(["red"], 0).save(photo, xmp=(SAMPLES / "drone.xmp").read_bytes())
    edit(photo, "-EXIF:Artist=Åsa")
    photo.chmod(0o600)
    return photo


def test_a_new_sidecar_repeats_what_exif_iptc_and_windows_say(photo, sidecar):
    exif = ["-EXIF:Artist=Åsa", "-EXIF:Copyright=© Åsa", "-EXIF:Rating=4", "-EXIF:ImageDescription=CAMERA"]
    iptc = ["-IPTC:Caption-Abstract=Two\nlines", "-IPTC:City=Zürich"]
    edit(photo, *exif, *iptc, "-XPTitle=Titel", "-XPKeywords=één;two", "-EXIF:DateTimeOriginal=2001:01:01 00:00:00")
    write(photo, "cat")
    assert carried(sidecar) == {
        "XMP-dc:Creator": ["Åsa"],
        "XMP-dc:Rights": "© Åsa",
        "XMP-dc:Description": "Two\nlines",
        "XMP-dc:Title": "Titel",
        "XMP-xmp:Rating": 4,
        "XMP-photoshop:City": "Zürich",
    }
    assert tags(sidecar) == [["cat", "two", "één"]] * 3
    untag(photo)
    assert not sidecar.exists()


@pytest.mark.parametrize(("own", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o755, 0o644)])
def test_it_has_no_date_or_position_and_is_as_private_as_the_photograph(drone, sidecar, own, expected):
    drone.chmod(own)
    write(drone, "cat")
    assert carried(sidecar) == CARRIED_OF_DRONE | {"XMP-dc:Creator": ["Åsa"]}
    assert not re.search("dji|2019|48", re.sub(r"photograph \w+", "", sidecar.read_text()))
    assert mode(sidecar) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_leaves_sidecars_with_their_owners(photo, sidecar):
    os.chown(photo, 1234, 4321)
    write(photo, "cat")
    assert (sidecar.stat().st_uid, sidecar.stat().st_gid) == (1234, 4321)
    os.chown(sidecar, 77, 88)
    write(photo, "dog")
    assert (sidecar.stat().st_uid, sidecar.stat().st_gid) == (77, 88)


@pytest.mark.parametrize("written_to", [False, True])
@pytest.mark.parametrize("wanted", [["cat", WASHINGTON], []])
def test_a_sidecar_of_the_last_release_is_mended(drone, sidecar, written_to, wanted):
    shutil.copy(FORMATS / "sidecar-1-made.xmp", sidecar)
    sidecar.chmod(0o644)
    own = {"XMP-xmp:Label": "Red", "XMP-photoshop:DateCreated": "1999:01:01"} if written_to else {}
    if own:
        edit(sidecar, *(f"-{name}={value}" for name, value in own.items()))
    assert write(drone, *wanted, scope=Scope("new@place", wanted, file_name="tagger.safetensors")) == []
    assert sidecar.exists() == bool(written_to or wanted)
    if sidecar.exists():
        assert carried(sidecar) == CARRIED_OF_DRONE | {"XMP-dc:Creator": ["Åsa"]} | own
        assert tags(sidecar)[1] == [name.replace(",", "‚") for name in sorted(wanted)]
        assert mode(sidecar) == 0o600


@pytest.mark.parametrize("deleted_from", [["TagsList"], ["HierarchicalSubject", "Subject"]])  # Immich, and darktable
@pytest.mark.parametrize("further", [[], ["dog"]])
def test_a_tag_that_the_user_deletes_stays_away_until_untag(photo, sidecar, deleted_from, further):
    write(photo, "cat", *further)
    edit(sidecar, *(f"-XMP:{field}-=cat" for field in deleted_from))
    for wanted in (["cat"], [], ["cat"]):
        writer = Writer(Scope("@model", ["cat", "dog"]), pytest.fail)
        writer.update(photo, wanted + further)
        assert (tags(sidecar), writer.deleted) == ([further] * 3, len(wanted))
    untag(photo)
    write(photo, "cat")
    assert tags(sidecar) == [["cat"]] * 3


@pytest.mark.parametrize("then", [["dog"], []])
def test_a_withdrawn_tag_that_digikam_writes_back_is_not_the_users(photo, sidecar, then, empty_store):
    write(photo, "cat")
    write(photo, *then)
    catalogue.clear()
    if not sidecar.exists():
        shutil.copy(SAMPLES / "drone.xmp", sidecar)
    for _ in range(2):
        save_as_digikam(sidecar, "cat", "mine", *then)
        write(photo, *then)
        assert tags(sidecar) == [[*then, "mine"]] * 3
    untag(photo)
    assert not re.search("cat<|cat&|dog|<ddp", sidecar.read_text())
    assert fields(sidecar)["XMP-acdsee:Categories"] == '<Categories><Category Assigned="1">mine</Category></Categories>'


def test_withdrawn_tags_are_kept_from_other_users(photo):
    write(photo, "cat")
    write(photo)
    assert WithdrawnTags().read(photo) == {"cat"}
    assert mode(WithdrawnTags().folder) == 0o700


def test_a_withdrawn_tag_that_the_user_sets_in_darktable_is_theirs(photo, sidecar):
    write(photo, "cat")
    write(photo, "dog")
    edit(sidecar, "-XMP:HierarchicalSubject+=cat", "-XMP:Subject+=cat")
    for _ in range(2):
        write(photo, "dog")
        assert tags(sidecar) == [["cat", "dog"]] * 3
    untag(photo)
    assert tags(sidecar)[1:] == [["cat"]] * 2


def test_a_raw_and_jpeg_pair_gets_the_tags_in_the_sidecars_that_it_has(photo, sidecar):
    write(photo, "car", scope=Scope("@street", ["car"]))
    photo.with_suffix(".CR2").touch()
    shared = shutil.copy(SAMPLES / "digikam.xmp", photo.with_suffix(".xmp"))
    raws = shutil.copy(SAMPLES / "darktable.xmp", photo.with_name("photo.CR2.xmp"))
    before = fields(shared), fields(raws)
    write(photo, "dog")
    assert not sidecar.exists()  # it would hide photo.xmp
    assert tags(shared)[0] == ["Animals/cat", "People/Anna", "car", "dog", "holiday"]
    assert "dog" in tags(raws)[1]
    untag(photo)
    assert (fields(shared), fields(raws)) == before


def test_only_one_of_two_photographs_with_a_name_writes_its_shared_sidecar(photo):
    other = photo.with_suffix(".gif")
    tiny.picture(["blue"], 0).save(other)
    shared = shutil.copy(SAMPLES / "darktable.xmp", photo.with_suffix(".xmp"))
    write(photo, "cat")
    write(other, "dog")
    assert tags(shared)[0] == ["cat", "holiday", "places/Besançon"]
    assert tags(other.with_name("photo.gif.xmp"))[0] == ["dog", "holiday", "places/Besançon"]


def test_darktables_duplicates(photo, sidecar):
    first, later, unrelated = (photo.with_name(f"photo_0{number}.jpg.xmp") for number in (1, 2, 3))
    for path in (first, unrelated):
        shutil.copy(SAMPLES / "darktable.xmp", path)
    shutil.copy(photo, unrelated.with_suffix(""))
    write(photo, "cat")
    assert "cat" in tags(first)[1]
    assert not sidecar.exists()  # darktable would bring the deleted first version back
    shutil.copy(SAMPLES / "darktable.xmp", later)
    edit(later, "-XMP:HierarchicalSubject+=cat", "-XMP:Subject+=cat")
    untag(photo)
    assert tags(first) == tags(later) == tags(SAMPLES / "darktable.xmp")
    assert unrelated.read_bytes() == (SAMPLES / "darktable.xmp").read_bytes()


def test_a_duplicates_own_tag_is_not_taken_for_ddps(photo, sidecar):
    duplicate = shutil.copy(SAMPLES / "darktable.xmp", photo.with_name("photo_01.jpg.xmp"))
    shutil.copy(SAMPLES / "drone.xmp", sidecar)
    for _ in range(2):
        write(photo, "holiday")
    untag(photo)
    assert (tags(sidecar), fields(duplicate)["XMP-lr:HierarchicalSubject"].count("holiday")) == ([[]] * 3, 1)


def test_a_comma_makes_no_second_tag(photo, sidecar):
    write(photo, WASHINGTON)
    assert tags(sidecar) == [[WASHINGTON], ["Washington‚ D.C."], ["Washington‚ D.C."]]
    cut = [f"-XMP:{field}={part}" for field in ("HierarchicalSubject", "Subject") for part in ("Washington", "D.C.")]
    edit(sidecar, *cut)
    untag(photo)
    assert "Washington" not in sidecar.read_text()


def test_the_record_of_format_2_is_understood(photo, sidecar):
    shutil.copy(FORMATS / "sidecar-2.xmp", sidecar)
    save_as_digikam(sidecar, "dog", "horse")
    write(photo, "cat", "bird", scope=Scope("0123abcd@moved", ["bird", "cat"], former_classes=["dog"]))
    assert tags(sidecar) == [["bird"]] * 3


def test_a_tag_with_levels_is_spelled_for_each_program_and_leaves_nothing(photo, sidecar):
    shutil.copy(SAMPLES / "digikam.xmp", sidecar)
    before = fields(sidecar)
    scope = Scope("@model", ["dog", "tom"], tags={"dog": "Animals\tDog", "tom": "Pets/Toys\tcat"})
    write(photo, "dog", "tom", scope=scope)
    listed, hierarchy, subject = tags(sidecar)
    assert {"Animals/Dog", "Pets∕Toys/cat", "Animals/cat"} <= set(listed)
    assert {"Animals|Dog", "Pets/Toys|cat", "Animals|cat"} <= set(hierarchy)
    assert {"Animals", "Dog", "Pets/Toys", "cat"} <= set(subject)
    assert set(read_keywords(photo, Folder(photo.parent))) == {("Animals", "cat"), ("People", "Anna"), ("holiday",)}
    untag(photo)
    assert fields(sidecar) == before


def test_a_tag_with_levels_goes_from_digikams_other_fields_too(photo, sidecar):
    write(photo, "dog", scope=Scope("@model", ["dog"], tags={"dog": "Animals\tDog"}))
    nested = '<Category Assigned="0">Animals<Category Assigned="1">Dog</Category></Category>'
    categories = f'<Categories>{nested}<Category Assigned="1">Dog</Category></Categories>'
    edit(sidecar, "-LastKeywordXMP=Animals/Dog", "-CatalogSets=Animals|Dog", f"-XMP-acdsee:Categories={categories}")
    untag(photo)
    assert carried(sidecar) == {"XMP-acdsee:Categories": categories.replace(nested, "")}
