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

import numpy as np
from PIL import ImageEnhance

import ddp
from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays, write_arrays
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.data.images import open_image, squash
from ddp.fit.background import SYMMETRIC, locate_general, sum_photos, with_sums
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig

SOURCE = "Sums over the regions of photographs of MS-COCO train2014 (Lin et al.)"


def write_general(spec: BackboneSpec, sums: Arrays, source: str) -> Path:
    means = {name: array / sums["images"] for name, array in sums.items()}
    arrays = {name: means[name][np.triu_indices(len(means[name]))].astype(kind) for name, kind in SYMMETRIC.items()}
    header = {"backbone": spec.name, "images": int(sums["images"]), "source": source}
    write_arrays(locate_general(spec), arrays | {"patches": means["patches"]}, header)
    return locate_general(spec)


def restyled(photo: Path, seed: int, folder: Path) -> Path:
    draw = random.Random(seed)
    image = squash(open_image(photo), draw.choice([128, 224, 224, 224]))
    image = ImageEnhance.Sharpness(image).enhance(draw.uniform(0.5, 3))
    image.save(folder / f"{seed}.jpg", quality=draw.choice([50, 65, 75, 85, 98]))
    return folder / f"{seed}.jpg"


def main(table: str, *arguments: str) -> None:
    settings = {"runtime.precision": "fp32"} | parse_assignments(text for text in arguments if "=" in text)
    photos = [path for split in read_both_sets(Path(table), DataConfig()) for path in split.paths]
    with tempfile.TemporaryDirectory() as folder:
        paths = [photo if row % 4 else restyled(photo, row, Path(folder)) for row, photo in enumerate(photos)]
        for name in (argument for argument in arguments if "=" not in argument):
            library = ddp.index(paths, name, settings)
            sums = reduce(with_sums, (sum_photos(photos) for _, photos in library.read_batches()))
            file = write_general(ddp.create(name, settings=settings).backbone.spec, sums, SOURCE)
            print(f"{name}: {len(library):,} photographs, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
