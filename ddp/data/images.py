"""Opening and checking image files."""

import stat
import struct
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, PngImagePlugin, UnidentifiedImageError
from tqdm.contrib.concurrent import thread_map

from ddp.base.errors import DDPError, join_some
from ddp.base.files import digest_file
from ddp.base.processors import count_processors
from ddp.data.raw import is_raw, open_raw

MAX_PIXELS = 120_000_000
MAX_JPEG_PIXELS = 260_000_000  # a JPEG past MAX_PIXELS is decoded at half its size
LARGE_PIXELS = 25_000_000  # larger images are decoded one at a time, whatever the number of threads
ORIENTATION = 0x0112
BITS_PER_SAMPLE = 0x0102
PHOTOMETRIC = 0x0106  # 0 in a TIFF whose 0 is white
TURNS = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

Result = TypeVar("Result")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here
# Pillow refuses an image of twice its limit.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_JPEG_PIXELS // 2)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # about tags that play no part
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors keep megabytes of history in a PNG
_large_image = threading.Lock()


def _turn_upright(image: Image.Image) -> Image.Image:
    """Only the one tag is read. Pillow's own function writes all the others back, and fails on an odd one."""
    try:
        orientation = image.getexif().get(ORIENTATION)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return image
    if isinstance(orientation, bytes):
        orientation = int.from_bytes(orientation[:1])
    turn = TURNS.get(str(orientation).removesuffix(".0"))
    return image if turn is None else image.transpose(turn)


def _find_white(values: np.ndarray) -> float:
    """Floating-point and 32-bit files do not say. It is the usual range that all but a few of the values fit."""
    sample = values.ravel()[:: 1 + values.size // 1_000_003]
    lit = sample[np.isfinite(sample) & (sample > 0)]
    if not len(lit):
        return 1
    usual = lit[lit / 16 <= np.quantile(lit, 0.8, method="lower")]  # without the values that mark missing data
    high = float(np.quantile(usual, 0.99, method="lower"))
    white = next((white for white in (1, 255, 65535, 2**31) if high <= 1.1 * white), high)
    return high if 1 < white > 8 * high else white  # between two ranges, the brightest is white


def _as_eight_bit(image: Image.Image, tiff_tags: Mapping[int, Any]) -> Image.Image:
    values = np.array(image, dtype=np.float32)
    (bits, *_) = tiff_tags.get(BITS_PER_SAMPLE, [16])
    values *= 255 / (2**bits - 1 if image.mode.startswith("I;16") else _find_white(values))
    grey = np.nan_to_num(values, copy=False).round(out=values).clip(0, 255, out=values).astype(np.uint8)
    return Image.fromarray(255 - grey if tiff_tags.get(PHOTOMETRIC) == 0 else grey)


def as_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB: upright, on white where transparent, deep pixels scaled. A colour profile is not applied."""
    image.load()
    tiff_tags = getattr(image, "tag_v2", {})
    image = _turn_upright(image)
    if image.mode.startswith(("I", "F")):
        image = _as_eight_bit(image, tiff_tags)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    ground = Image.new("RGB", image.size, "white")
    ground.paste(image, mask=image)
    return ground


def _open(path: Path) -> Image.Image:
    """By its content, whatever its name says. But most RAW files would pass for a TIFF of their thumbnail."""
    if is_raw(path):
        with suppress(UnidentifiedImageError):
            return Image.open(path, formats=("JPEG", "PNG"))
        return open_raw(path, MAX_PIXELS)
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        with path.open("rb") as file:
            start = file.read(12)
    if start[8:] not in HEIF_BRANDS:
        raise DDPError(f"{path}: {'not an image' if start else 'the file is empty'}")
    from pi_heif import register_heif_opener

    register_heif_opener()
    return Image.open(path)


def _check_regular(path: Path) -> None:
    """Reading a pipe or a device might never end."""
    try:
        regular = stat.S_ISREG(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        raise DDPError(f"{path}: no such file") from None
    except (OSError, ValueError) as error:
        raise DDPError(f"{path}: cannot be read ({getattr(error, 'strerror', error)})") from None
    if not regular:
        raise DDPError(f"{path}: not a file")


@contextmanager
def open_undecoded(path: Path) -> Iterator[Image.Image]:
    """Not yet decoded. Whatever goes wrong while it is open counts as the file's fault."""
    _check_regular(path)
    limit = f"{MAX_PIXELS // 10**6} megapixels, or {MAX_JPEG_PIXELS // 10**6} for a JPEG"
    too_large = DDPError(f"{path}: the image is past the limit of {limit}")
    try:
        with _open(path) as image:
            if image.width * image.height > (MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS):
                raise too_large
            yield image
    except DDPError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception as error:  # each decoder has exceptions of its own, and one bad file must cost only itself
        raise DDPError(f"{path}: cannot be read ({error})") from None


def read_image(path: Path, shrink: Callable[[Image.Image], Result], least: int | None = None) -> Result:
    """What `shrink` makes of the image as RGB. A large one is gone from memory before the next is decoded.

    With `least`, a JPEG is decoded at a fraction of its size, with sides of at least so many pixels.
    """
    with ExitStack() as stack:
        with open_undecoded(path) as image:
            whole = image.width * image.height
            if least:
                image.draft(None, (least, least))
            elif whole > MAX_PIXELS:
                image.draft(None, (image.width // 2, image.height // 2))
            # A progressive JPEG takes the memory of its whole size, however it is reduced.
            if (whole if image.info.get("progressive") else image.width * image.height) > LARGE_PIXELS:
                stack.enter_context(_large_image)
            rgb = as_rgb(image)
        result = shrink(rgb)
        for decoded in (image, rgb):
            if decoded is not result:
                decoded.close()
        return result


def open_image(path: Path) -> Image.Image:
    return read_image(path, lambda image: image)


def squash(image: Image.Image, size: int) -> Image.Image:
    return image.resize((size, size), Image.Resampling.BILINEAR)


def digest_image(path: Path) -> str:
    """What identifies an image, wherever it lies."""
    _check_regular(path)
    try:
        return digest_file(path)
    except OSError as error:
        raise DDPError(f"{path}: cannot be read ({error.strerror})") from None


def _decode(path: Path) -> None:
    read_image(path, lambda image: None, least=1)


def _read_header(path: Path) -> None:
    with open_undecoded(path):
        pass


def check_images(paths: Sequence[Path], known: Callable[[str], bool] = lambda digest: False) -> list[str]:
    """Each file's digest. Every image that is not `known` to be good is decoded, and the bad ones named together."""
    return _check(paths, known, _decode)


@contextmanager
def naming_bad_images(paths: Sequence[Path], known: Callable[[str], bool]) -> Iterator[list[str]]:
    """The same, around work that decodes the images anyway. Only their headers are read, until one proves bad."""
    try:
        yield _check(paths, known, _read_header)
    except DDPError:
        check_images(paths, known)
        raise


def _check(paths: Sequence[Path], known: Callable[[str], bool], attempt: Callable[[Path], None]) -> list[str]:
    def check(path: Path) -> str | DDPError:
        try:
            digest = digest_image(path)
            if not known(digest):
                attempt(path)
        except DDPError as error:
            return error
        return digest

    progress = {"desc": "checking images", "unit": "image", "leave": False, "disable": None}
    results = thread_map(check, paths, max_workers=min(count_processors(), 8), **progress)
    problems = [str(result) for result in results if isinstance(result, DDPError)]
    if problems:
        lines = join_some(problems, "\n  ", most=100)
        raise DDPError(f"{len(problems):,} of {len(paths):,} images cannot be used:\n  {lines}")
    return results
