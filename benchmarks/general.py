"""Make the general backgrounds that ship with ddp, from a label table of COCO photographs. No label is used.

python -m benchmarks.general COCO_TABLE dinov2-s siglip2-b [KEY=VALUE ...]

Every fourth photograph is saved anew in another style. Otherwise the way in which a user's files are compressed or
sharpened would be new to the background, and would seem to be what their examples have in common.
"""

import random
import sys
import tempfile
from functools import reduce
from pathlib import Path

from PIL import ImageEnhance

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.data.images import open_image, squash
from ddp.readers.config import DataConfig
from ddp.readers.read import both_sets
from ddp.teaching.background import sums_of, with_sums, write_general

SOURCE = "Sums over the regions of photographs of MS-COCO train2014 (Lin et al.)"


def restyled(photo: Path, seed: int, folder: Path) -> Path:
    draw = random.Random(seed)
    image = squash(open_image(photo), draw.choice([128, 224, 224, 224]))
    image = ImageEnhance.Sharpness(image).enhance(draw.uniform(0.5, 3))
    image.save(folder / f"{seed}.jpg", quality=draw.choice([50, 65, 75, 85, 98]))
    return folder / f"{seed}.jpg"


def main(table: str, *arguments: str) -> None:
    settings = {"runtime.precision": "fp32"} | parse_assignments(text for text in arguments if "=" in text)
    photos = [path for split in both_sets(Path(table), DataConfig()) for path in split.paths]
    with tempfile.TemporaryDirectory() as folder:
        paths = [photo if row % 4 else restyled(photo, row, Path(folder)) for row, photo in enumerate(photos)]
        for name in (argument for argument in arguments if "=" not in argument):
            library = ddp.index(paths, name, settings)
            sums = reduce(with_sums, map(sums_of, library.batches()))
            file = write_general(ddp.create(name, settings=settings).backbone.spec, sums, SOURCE)
            print(f"{name}: {len(library):,} photographs, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
