"""Make the general backgrounds that ship with ddp, from a label table of COCO photographs. No label is used.

python -m benchmarks.general COCO_TABLE dinov2-s siglip2-b [KEY=VALUE ...]
"""

import sys
from pathlib import Path

import ddp
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.methods.gate.statistics import add_images, empty_sums
from ddp.methods.teaching.background import write_general
from ddp.readers.config import DataConfig
from ddp.readers.read import both_sets

SOURCE = "Sums over the regions of photographs of MS-COCO train2014 (Lin et al.)"


def main(table: str, *arguments: str) -> None:
    settings = parse_assignments(argument for argument in arguments if "=" in argument)
    paths = [path for split in both_sets(Path(table), DataConfig()) for path in split.paths]
    for name in (argument for argument in arguments if "=" not in argument):
        library = ddp.index(paths, name, settings)
        backbone = library.backbone
        sums = empty_sums(backbone.image.output_width)
        for photos in library.batches():
            add_images(sums, photos.descriptors, photos.regions)
        file = write_general(backbone.spec, {key: value.numpy() for key, value in sums.items()}, SOURCE)
        print(f"{name}: {len(library):,} photographs, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
