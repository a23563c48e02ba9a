"""Tags in XMP sidecars, as ExifTool reads them back."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ddp
from ddp.sidecars import planning
from ddp.sidecars.embedded import Embedded
from ddp.sidecars.fields import FIELDS, SUBJECT
from ddp.sidecars.files import Writer
from ddp.sidecars.packet import BLANK, Packet
from ddp.sidecars.record import Record, Scope
from ddp.sidecars.tags import retag
from tests import tiny
from tests.conftest import ROOT
from tests.programs import exiftool, fields, tags
from tests.test_cli import run

SAMPLES = ROOT / "tests" / "sidecars"
OURS = ("XMP-digiKam:TagsList", "XMP-lr:HierarchicalSubject", "XMP-dc:Subject", "XMP-ddp:")


@pytest.fixture
def photo(tmp_path):
    tiny.picture(["red"], 0).save(tmp_path / "photo.jpg")
    return tmp_path / "photo.jpg"


@pytest.fixture
def sidecar(photo):
    return photo.with_name("photo.jpg.xmp")


def write(photo, *wanted, scope=None):
    """The errors."""
    errors = []
    Writer(scope or Scope("@model", wanted), errors.append).update(photo, wanted)
    return list(map(str, errors))


def others(path):
    return {name: value for name, value in fields(path).items() if not name.startswith(OURS)}


def edit(path, *changes):
    exiftool("-overwrite_original", *changes, path)


def test_a_new_sidecar_has_all_three_fields_and_goes_with_its_last_tag(photo, sidecar):
    before = photo.read_bytes()
    write(photo)
    assert not sidecar.exists()
    write(photo, "cat", "crème <b>&")
    assert tags(sidecar) == [["cat", "crème <b>&"]] * 3
    assert others(sidecar).keys() == {"SourceFile"}
    write(photo, "dog")
    assert tags(sidecar) == [["dog"]] * 3
    write(photo)
    assert list(photo.parent.iterdir()) == [photo]
    assert photo.read_bytes() == before


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (
            "darktable",
            [
                ["cat", "holiday", "places/Besançon"],
                ["cat", "holiday", "places|Besançon"],
                ["Besançon", "cat", "holiday", "places"],
            ],
        ),
        (
            "digikam",
            [
                ["Animals/cat", "People/Anna", "cat", "holiday"],
                ["Animals|cat", "People|Anna", "cat", "holiday"],
                ["Anna", "cat", "holiday"],
            ],
        ),
    ],
)
def test_all_else_in_a_sidecar_stays(photo, sidecar, program, expected):
    shutil.copy(SAMPLES / f"{program}.xmp", sidecar)
    everything, rest = fields(sidecar), others(sidecar)
    assert len(rest) > 7
    assert write(photo, "cat", "Holiday") == []
    assert tags(sidecar) == expected
    assert others(sidecar) == rest
    assert fields(sidecar)["XMP-ddp:Tags"] == ["@model/cat"]
    write(photo)
    assert fields(sidecar) == everything


def test_an_unchanged_sidecar_is_not_touched(photo, sidecar):
    shutil.copy(SAMPLES / "darktable.xmp", sidecar)
    write(photo, "holiday")
    assert sidecar.read_bytes() == (SAMPLES / "darktable.xmp").read_bytes()
    write(photo, "cat", "dog")
    edit(sidecar, "-XMP:Rating=1")  # which lays the whole file out anew
    before = sidecar.stat()
    write(photo, "dog", "cat", scope=Scope("renamed model", ["dog", "cat"]))
    assert (sidecar.stat().st_ino, sidecar.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_what_the_user_adds_later_stays_and_reaches_the_fields_that_ddp_opened(photo, sidecar):
    write(photo, "cat")
    edit(sidecar, "-XMP:HierarchicalSubject+=family|Ole", "-XMP:Rating=3")
    write(photo, "cat")
    assert tags(sidecar) == [["cat", "family/Ole"], ["cat", "family|Ole"], ["Ole", "cat"]]
    write(photo)
    assert tags(sidecar) == [[], ["family|Ole"], []]
    assert fields(sidecar)["XMP-xmp:Rating"] == 3
    assert not any(name.startswith("XMP-ddp") for name in fields(sidecar))


def test_a_copied_tag_that_the_user_deletes_does_not_come_back(photo, sidecar):
    edit(photo, "-IPTC:Keywords=old")
    write(photo, "cat")
    edit(sidecar, "-XMP:HierarchicalSubject-=old", "-XMP:Subject-=old")
    write(photo, "cat")
    assert tags(sidecar)[1:] == [["cat"], ["cat"]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_new_sidecar_repeats_what_the_photograph_holds(tmp_path, suffix):
    photo, sidecar = tmp_path / f"p.{suffix}", tmp_path / f"p.{suffix}.xmp"
    tiny.picture(["red"], 0).save(photo)
    edit(photo, "-XMP:Subject=beach", "-XMP:Rating=2")
    write(photo, "beach")
    assert not sidecar.exists()
    write(photo, "beach", "cat")
    assert tags(sidecar) == [["beach", "cat"]] * 3
    assert fields(sidecar)["XMP-xmp:Rating"] == 2
    write(photo)
    assert not sidecar.exists()


@pytest.mark.parametrize("character_set", [[], ["-IPTC:CodedCharacterSet=UTF8"]])
def test_iptc_keywords_stay_visible(photo, sidecar, character_set):
    edit(photo, *character_set, "-IPTC:Keywords=Zürich", "-IPTC:Keywords=lake")
    write(photo, "cat")
    assert tags(sidecar) == [["Zürich", "cat", "lake"]] * 3
    write(photo)
    assert not sidecar.exists()


def test_a_tag_that_the_user_deletes_goes_from_its_copies_too(photo, sidecar):
    shutil.copy(SAMPLES / "darktable.xmp", sidecar)
    write(photo, "cat")
    edit(sidecar, "-XMP:HierarchicalSubject-=holiday", "-XMP:Subject-=holiday")
    write(photo, "dog")
    assert tags(sidecar)[0] == ["dog", "places/Besançon"]
    assert "holiday" not in sidecar.read_text()


def test_a_tag_of_the_photograph_stays_deleted(photo, sidecar):
    edit(photo, "-XMP:Subject=old")
    write(photo, "cat")
    edit(sidecar, "-XMP:TagsList-=old", "-XMP:HierarchicalSubject-=old", "-XMP:Subject-=old")
    for wanted in (["dog"], [], ["cat"]):
        write(photo, *wanted)
        assert tags(sidecar) == [wanted] * 3


def test_a_sidecar_that_is_ddps_alone_follows_the_photograph(photo, sidecar):
    edit(photo, "-XMP:Subject=old", "-XMP:Rating=1")
    write(photo, "cat")
    edit(photo, "-XMP:Subject=wedding", "-XMP:Rating=5")
    write(photo, "cat")
    assert tags(sidecar) == [["cat", "wedding"]] * 3
    assert fields(sidecar)["XMP-xmp:Rating"] == 5
    edit(photo, "-XMP:all=")
    write(photo)
    assert tags(sidecar) == [[], [], ["wedding"]]  # it has the only copy now


def test_the_photographs_keywords_stay_in_a_field_that_the_user_has_added_to(photo, sidecar):
    edit(photo, "-IPTC:Keywords=Anna")
    write(photo, "cat")
    edit(sidecar, "-XMP:TagsList+=Bob")
    write(photo)
    assert tags(sidecar) == [["Anna", "Bob"], [], []]


def test_a_new_sidecar_takes_no_edits(photo, sidecar):
    tiny.picture(["red"], 0).save(photo, xmp=(SAMPLES / "darktable.xmp").read_bytes())
    write(photo, "cat")
    assert tags(sidecar)[0] == ["cat", "holiday", "places/Besançon"]
    assert fields(sidecar)["XMP-xmp:Rating"] == 4
    assert not any("darktable" in name for name in fields(sidecar))


def test_a_separator_in_a_name_makes_no_levels(photo, sidecar):
    write(photo, "AC/DC", "a|b")
    assert tags(sidecar) == [["AC∕DC", "a|b"], ["AC/DC", "a∣b"], ["AC/DC", "a|b"]]
    write(photo)
    assert not sidecar.exists()


def test_each_model_minds_its_own_tags(photo, sidecar):
    write(photo, "cat", "dog", scope=Scope("@pets", ["cat", "dog"]))
    write(photo, "car", scope=Scope("@street", ["car"]))
    write(photo, scope=Scope("@pets", ["dog"], only_classes=True))
    assert tags(sidecar)[0] == ["car", "cat"]
    write(photo, "kitty", scope=Scope("@pets", ["kitty"]))
    assert tags(sidecar)[0] == ["car", "kitty"]
    write(photo, scope=Scope())
    assert not sidecar.exists()


DC = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'


@pytest.mark.parametrize(
    "description",
    [
        f'<rdf:Description {DC} dc:subject="mine"/>',
        f"<rdf:Description {DC}><dc:subject>mine</dc:subject></rdf:Description>",
        f"<rdf:Description/><rdf:Description {DC}><dc:subject><rdf:Seq><rdf:li> mine\n</rdf:li></rdf:Seq></dc:subject>"
        "</rdf:Description>",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_spellings_of_xmp(photo, sidecar, description, encoding):
    text = f'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">{description}</rdf:RDF>'
    sidecar.write_bytes(text.encode(encoding))
    assert write(photo, "cat") == []
    assert [sorted(tag.strip() for tag in field) for field in tags(sidecar)] == [["cat", "mine"]] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "well-formed"),
        (BLANK[:-20], "well-formed"),
        (b"<html/>", "not XMP"),
        (BLANK.replace(b"<x:xmpmeta", b'<!DOCTYPE x [<!ENTITY a "b">]><x:xmpmeta'), "not XMP"),
        (BLANK + b" " * 2000, "limit"),
    ],
)
def test_a_sidecar_that_cannot_be_read_is_left_as_it_is(photo, sidecar, content, cause, monkeypatch):
    monkeypatch.setattr(planning, "MAX_BYTES", 2000)
    sidecar.write_bytes(content)
    [error] = write(photo, "cat")
    assert cause in error and str(sidecar) in error
    assert sidecar.read_bytes() == content


def test_a_sidecar_is_written_whole_or_not_at_all(photo, sidecar, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    sidecar.write_bytes(BLANK)
    sidecar.chmod(0o444)
    assert "write-protected" in write(photo, "cat")[0]
    sidecar.chmod(0o644)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in write(photo, "cat")[0]
    assert sidecar.read_bytes() == BLANK
    assert len(list(photo.parent.iterdir())) == 2


def test_the_record_of_this_release_is_understood(photo, sidecar):
    shutil.copy(ROOT / "tests/formats/sidecar-1.xmp", sidecar)
    assert tags(sidecar) == [["cat", "holiday"]] * 3
    write(photo, scope=Scope())
    assert tags(sidecar) == [[], [], ["holiday"]]


NAMES = st.lists(
    st.sampled_from(["cat", "dog", "AC/DC", "a|b", "007", "x\tcat", "Pets\tDog", "x\tz,1"]), unique=True, max_size=3
)


@given(
    users=st.tuples(*[st.lists(st.sampled_from(["cat", "Dog", "x/cat", "x|y"]), unique=True)] * 3), runs=st.lists(NAMES)
)
def test_any_runs_leave_the_users_tags_as_they_were(users, runs):
    packet = Packet()
    for field, texts in zip(FIELDS, users, strict=True):
        for text in texts:
            packet.add(field.place, text)
    for wanted in [*runs, []]:
        for repeat in range(2):
            before = packet.content()
            record = Record.read(packet)
            retag(packet, record.own, record.decide(wanted, Scope("@model", wanted)), Embedded)
            assert not repeat or packet.content() == before
        assert Record.read(packet).own.keys() <= set(wanted)
        for field, texts in zip(FIELDS, users, strict=True):
            assert set(texts) <= set(packet.texts(field.place))
    for field, texts in zip(FIELDS, users, strict=True):
        assert set(packet.texts(SUBJECT.place)) <= {*users[2], "cat", "Dog", "x/cat", "x|y", "y"}
        assert field == SUBJECT or packet.texts(field.place) == texts


@pytest.fixture
def taught(tmp_path, dino_name):
    library = tiny.write_library(tmp_path / "photos", each=6)
    model = ddp.create(dino_name, settings={"runtime.device": "cpu"})
    for colour in ("red", "green"):
        model.teach(colour, like=library / colour, library=library)
    model.teach("red", like=library / "blue/0.png", unlike=library / "red/0.png").save(tmp_path / "model")
    return tmp_path / "model", library


def written(library):
    return {
        (str(path)[:-4], tag) for path in library.rglob("*.xmp") for tag in Record.read(Packet(path.read_bytes())).own
    }


def test_predict_previews_writes_and_untag_takes_out(taught):
    model, library = taught
    preview = run("predict", model, library, "--xmp", "--dry-run", "--format", "jsonl")
    assert not written(library) and "dry run" in preview.stderr
    result = run("predict", model, library, "--xmp", "--format", "jsonl")
    rows = {(row["image"], row["class"]) for row in map(json.loads, result.stdout.splitlines())}
    assert (
        written(library)
        == rows
        == {(row["sidecar"][:-4], row["tag"]) for row in map(json.loads, preview.stdout.splitlines())}
    )
    assert f"Sidecars: {len(dict(rows))} new, 0 changed" in result.stderr
    for options in (["--threshold", "0.999"], ["--single"]):
        printed = run("predict", model, library, "--xmp", "--format", "jsonl", *options).stdout.splitlines()
        assert written(library) == {(row["image"], row["class"]) for row in map(json.loads, printed)}
        assert (str(library / "blue/0.png"), "red") in written(library)
        assert (str(library / "red/0.png"), "red") not in written(library)

    run("remove", model, "green")
    run("predict", model, library, "--xmp", "--class", "red")
    assert {tag for _, tag in written(library)} == {"red", "green"}
    run("predict", model, library, "--xmp")
    assert {tag for _, tag in written(library)} == {"red"}
    assert "remove red" in run("untag", library, "--dry-run").stdout and written(library)
    assert run("untag", library).exit_code == 0
    assert not list(library.rglob("*.xmp"))


def test_predict_goes_on_after_a_bad_sidecar_and_keeps_the_tags_of_a_bad_photograph(taught):
    model, library = taught
    run("predict", model, library, "--xmp")
    kept = (library / "green/1.png.xmp").read_bytes()
    (library / "green/0.png.xmp").write_text("<broken")
    (library / "green/1.png").write_bytes(b"")
    (library / "green/2.png.xmp").unlink()
    result = run("predict", model, library, "--xmp")
    assert result.exit_code == 1
    assert (
        "0.png.xmp: it is not well-formed" in result.stderr
        and "1 new, 0 changed, 0 deleted, 1 skipped" in result.stderr
    )
    assert (library / "green/1.png.xmp").read_bytes() == kept


@pytest.mark.parametrize(
    ("options", "message"), [(["--dry-run"], "goes with --xmp"), (["--xmp", "--top", "1"], "--top")]
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(ddp.DDPError, match=message):
        run("predict", "model", "photos", *options)
