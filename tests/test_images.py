import sys

import numpy as np
import pytest
from PIL import Image

from ddp.base.errors import DDPError
from ddp.data import images
from ddp.data.images import check_images, open_image
from ddp.readers.walk import find_images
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


def test_heic_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(DDPError, match="extra `heic`"):
        open_image(tmp_path / "IMG_1.HEIC")


def test_an_image_past_the_limit(tmp_path):
    Image.new("1", (12_000, images.MAX_PIXELS // 12_000 + 1)).save(tmp_path / "huge.png")
    with pytest.raises(DDPError, match="limit of 120 megapixels"):
        open_image(tmp_path / "huge.png")
