import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from ddp.base.errors import DDPError
from ddp.data import images
from ddp.data.images import check_images, open_image
from ddp.readers.walk import Walk, find_images
from tests import tiny

CLEAN = tiny.picture(["red", "blue"], 0).resize((32, 24))
GREY = CLEAN.convert("L")


def reopened(image, path, **options):
    image.save(path, **options)
    return np.asarray(open_image(path)).astype(int)


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.bmp", "a.tiff", "crème brûlée.webp"])
def test_formats(tmp_path, name):
    assert (reopened(CLEAN, tmp_path / name, lossless=True) == CLEAN).all()


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (GREY, "a.png", GREY),
        (GREY.convert("LA"), "a.png", GREY),
        (CLEAN.convert("CMYK"), "a.tiff", CLEAN),
        (CLEAN.convert("RGBA"), "a.png", CLEAN),
        (CLEAN.quantize(), "a.png", CLEAN.quantize()),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "a.png", GREY),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "a.tiff", GREY),
        (Image.fromarray(np.asarray(GREY).astype(np.float32) / 255), "a.tiff", GREY),
        (Image.new("RGBA", (4, 4), (9, 99, 9, 0)), "a.png", Image.new("RGB", (4, 4), "white")),
    ],
)
def test_modes(tmp_path, image, name, expected):
    assert (reopened(image, tmp_path / name) == expected.convert("RGB")).all()


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (
        abs(
            reopened(CLEAN.rotate(90, expand=True), tmp_path / "a.JPG", exif=exif, quality=100, subsampling=0) - CLEAN
        ).max()
        < 8
    )


def test_clutter_is_skipped(tmp_path):
    (tmp_path / "sub folder").mkdir()
    (tmp_path / "sub folder" / "loop").symlink_to(tmp_path)
    for name in ("b.JPG", "sub folder/é.jpeg", ".DS_Store", "Thumbs.db", "._b.JPG", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in find_images(tmp_path)] == ["b.JPG", "é.jpeg"]


def test_every_bad_image_is_named(tmp_path):
    CLEAN.resize((200, 200)).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:1500])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("<html>")
    with pytest.raises(
        DDPError, match=r"(?s)4 of 5.*cut.jpg.*truncated.*empty.jpg.*empty.*text.jpg.*gone.jpg: no such"
    ):
        check_images([tmp_path / f"{name}.jpg" for name in ("good", "cut", "empty", "text", "gone")])


def test_an_iphones_heic(real):
    for name, size in {"iphone_15_pro": (3024, 4032), "iphone_7": (4032, 3024)}.items():
        image = open_image(real("photo_files") / f"photo_files/phone/{name}.heic")
        assert (image.mode, sorted(image.size)) == ("RGB", sorted(size))
        assert np.asarray(image).std() > 20


def test_a_phones_200_megapixels(tmp_path):
    Image.new("L", (16_320, 12_240), 77).save(tmp_path / "huge.jpg")
    assert images.read_image(tmp_path / "huge.jpg", lambda image: (image.size, image.getpixel((9, 9)))) == (
        (8160, 6120),
        (77, 77, 77),
    )


@pytest.mark.parametrize(("bits", "white_is_zero"), [(12, False), (16, True), (16, False), (8, True)])
def test_grey_tiffs_of_any_depth_and_either_sign(tmp_path, bits, white_is_zero):
    grey = np.asarray(GREY).astype(int)
    values = ((255 - grey if white_is_zero else grey) * (2**bits - 1) / 255).round().astype("<u2").ravel()
    packed = np.packbits(values[:, None] >> np.arange(bits)[::-1] & 1)
    data = (values if bits == 16 else packed).tobytes()
    tags = {256: GREY.width, 257: GREY.height, 258: bits, 259: 1, 262: int(not white_is_zero), 273: 8, 279: len(data)}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    (tmp_path / "grey.tif").write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory)
    np.testing.assert_array_equal(np.asarray(open_image(tmp_path / "grey.tif"))[..., 0], grey)


def test_content_decides_the_format(tmp_path):
    (tmp_path / "phone.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(DDPError, match=r"phone\.jpg: cannot be read"):
        open_image(tmp_path / "phone.jpg")
    for name in ("phone.HEIC", "no suffix"):
        assert (reopened(CLEAN, tmp_path / name, format="PNG") == CLEAN).all()
    (tmp_path / "README").write_text("no picture")
    assert [path.name for path in find_images(tmp_path)] == ["no suffix", "phone.HEIC", "phone.jpg"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_every_orientation_is_pillows(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert (reopened(CLEAN, tmp_path / name, exif=exif) == ImageOps.exif_transpose(Image.open(tmp_path / name))).all()


@pytest.mark.parametrize("tag", [282, 296, 305, 34665])
def test_an_oddly_typed_exif_tag(tmp_path, tag):
    fields = struct.pack("<HHIHH", 274, 3, 1, 8, 0) + struct.pack("<HHI4s", tag, 11 if tag == 305 else 2, 1, b"7\0\0\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + fields + bytes(4)
    assert reopened(CLEAN, tmp_path / "a.jpg", exif=exif, dpi=(72, 72)).shape == (32, 24, 3)


def test_a_png_with_much_text(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add_text("History", "x" * 3_000_000, zip=True)
    assert (reopened(CLEAN, tmp_path / "a.png", pnginfo=info) == CLEAN).all()


@pytest.mark.parametrize(
    ("kind", "white", "stray"),
    [
        ("f4", 1, 1.01),
        ("f4", 1, -9999),
        ("f4", 255, np.nan),
        ("f4", 255, np.inf),
        ("f4", 65535, 1e30),
        ("i4", 255, 2**30),
        ("i4", 65535, -1),
        ("i4", 2**31, 0),
    ],
)
def test_a_stray_value_in_a_deep_tiff(tmp_path, kind, white, stray):
    values = (np.asarray(GREY) / 255 * white).astype(kind)
    values[0, 0] = stray
    assert abs(reopened(Image.fromarray(values), tmp_path / "a.tiff") - GREY.convert("RGB"))[1:].max() <= 1


def test_large_images_are_decoded_one_at_a_time(tmp_path, monkeypatch):
    def shrink(image):
        held.append(image)
        time.sleep(0.02)
        count = len(held)
        held.pop()
        return count

    CLEAN.save(tmp_path / "a.png")
    monkeypatch.setattr(images, "LARGE_PIXELS", 100)
    held = []
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: images.read_image(tmp_path / "a.png", shrink), range(8))) == {1}


def test_a_folder_that_cannot_be_listed_costs_only_itself(tmp_path, monkeypatch):
    def scandir(folder, listed=os.scandir):
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return listed(folder)

    (tmp_path / "locked").mkdir()
    CLEAN.save(tmp_path / "z.png")
    monkeypatch.setattr(os, "scandir", scandir)
    walk = Walk()
    assert list(walk.images(tmp_path)) == [tmp_path / "z.png"]
    assert list(map(str, walk.unreadable)) == [f"{tmp_path / 'locked'}: the folder cannot be read (Permission denied)"]


def test_an_image_past_the_limit(tmp_path):
    Image.new("1", (12_000, images.MAX_PIXELS // 12_000 + 1)).save(tmp_path / "huge.png")
    with pytest.raises(DDPError, match="limit of 120 megapixels"):
        open_image(tmp_path / "huge.png")
