"""The picture in a camera's RAW file, through LibRaw."""

import io
import threading
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from ddp.base.errors import DDPError

RAW_SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos"}
RAW_SUFFIXES |= {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
LARGE_ENOUGH = 640  # the shorter side of a preview
ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # EXIF's number for each of LibRaw's
_developing = threading.Lock()  # one takes hundreds of megabytes


def is_raw(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES


def open_raw(path: Path, most_pixels: int) -> Image.Image:
    """The camera's own preview or, for want of a large one, a quick development. Its EXIF says how to turn it."""
    import rawpy

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            sizes = raw.sizes
            with suppress(rawpy.LibRawError, OSError):
                data = raw.extract_thumb().data
                preview = Image.open(io.BytesIO(data)) if isinstance(data, bytes) else Image.fromarray(data)
                if min(preview.size) >= LARGE_ENOUGH:
                    is_turned = (preview.width < preview.height) != (sizes.width < sizes.height)
                    preview.getexif()[ExifTags.Base.Orientation] = 1 if is_turned else ORIENTATIONS.get(sizes.flip, 1)
                    return preview
            if sizes.width * sizes.height > most_pixels:
                raise Image.DecompressionBombError
            with _developing:
                return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True))
    except rawpy.LibRawError:
        raise DDPError(
            f"{path}: no picture in it can be read. It is damaged, or of a camera that LibRaw lacks"
        ) from None
