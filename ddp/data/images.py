"""Finding, opening and checking image files."""

import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm

from ddp.base.errors import DDPError, listing

MAX_PIXELS = 120_000_000
HEIC = {".heic", ".heif"}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


def as_seen(image: Image.Image) -> Image.Image:
    """8-bit RGB as a viewer shows it: upright, on white where transparent, deep pixels scaled."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" or values.max() > 255 else 255 if values.max() > 1 else 1
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def open_image(path: Path) -> Image.Image:
    if path.suffix.lower() in HEIC:
        try:
            from pillow_heif import register_heif_opener
        except ImportError:
            raise DDPError(f"{path}: HEIC needs the extra `heic`, which is: pip install pillow-heif") from None
        register_heif_opener()
    too_large = f"{path}: the image is past the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DDPError(too_large)
            return as_seen(image)
    except Image.DecompressionBombError:
        raise DDPError(too_large) from None
    except FileNotFoundError:
        raise DDPError(f"{path}: no such file") from None
    except UnidentifiedImageError:
        raise DDPError(f"{path}: {'not an image' if path.stat().st_size else 'the file is empty'}") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise DDPError(f"{path}: cannot be read ({error})") from None


def squash(image: Image.Image, size: int) -> Image.Image:
    return image.resize((size, size), Image.Resampling.BILINEAR)


def file_digest(path: Path) -> str:
    """What identifies an image, wherever it lies."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        raise DDPError(f"{path}: no such file") from None
    except OSError as error:
        raise DDPError(f"{path}: cannot be read ({error.strerror})") from None


def check_images(paths: Sequence[Path], known: Callable[[str], bool] = lambda digest: False) -> list[str]:
    """Each file's digest. Every image that is not `known` to be good is decoded, and the bad ones named together."""

    def check(path: Path) -> str | DDPError:
        try:
            digest = file_digest(path)
            if not known(digest):
                open_image(path)
        except DDPError as error:
            return error
        return digest

    digests, problems = [], []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        results = chain.from_iterable(pool.map(check, paths[at : at + 512]) for at in range(0, len(paths), 512))
        for result in tqdm(results, "checking images", len(paths), leave=False, unit="image", disable=None):
            if isinstance(result, DDPError):
                problems.append(str(result))
            else:
                digests.append(result)
    if problems:
        lines = listing(problems, "\n  ", most=100)
        raise DDPError(f"{len(problems):,} of {len(paths):,} images cannot be used:\n  {lines}")
    return digests
