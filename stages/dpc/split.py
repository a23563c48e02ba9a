"""Find the data, halve its classes, draw each seed's shots and check the images."""

import os
from dataclasses import replace
from pathlib import Path

from ddp.base.files import write_bytes, write_json
from ddp.data.dataset import Examples, Labelled
from ddp.data.images import check_images
from ddp.experiments.layout import DOWNLOADS
from ddp.methods.dpc.protocol import Shots, draw_shots, split_classes
from ddp.readers.named import obtain
from ddp.readers.single_label import read_labelled
from stages.dpc import layout


def read(path: str, number: int) -> Labelled:
    """Its images' paths start with the data set's number, in place of its folder."""
    place = obtain(Path(path).expanduser(), DOWNLOADS, layout.DATA / str(number))
    data = read_labelled(place)
    base = layout.find_base(path, number)

    def numbered(examples: Examples) -> Examples:
        return [(f"{number}:{Path(os.path.relpath(image, base)).as_posix()}", label) for image, label in examples]

    return replace(data, train=numbered(data.train), test=numbered(data.test))


def check_examples(examples: Examples) -> list[str]:
    return check_images([Path(path) for path, _ in layout.locate(examples)])


def write_shots(file: Path, classes: list[str], train: Examples) -> None:
    write_bytes(file, Shots(classes=classes, train=train, digests=check_examples(train)).model_dump_json().encode())


def main() -> None:
    config = layout.read_config()
    source, *targets = (read(path, number) for number, path in enumerate([config.data.path, *config.protocol.targets]))
    split, pools = split_classes(config, source, targets)
    for name, group in split.groups.items():
        print(f"{name}: {len(group.classes)} classes, {len(group.test):,} test images, template {group.template!r}")
    split.digests = check_examples([example for group in split.groups.values() for example in group.test])
    write_bytes(layout.SPLIT, split.model_dump_json().encode())

    distilled = list(pools.values()) if config.kind.distils else []
    described = [pool.model_dump() | {"digests": check_examples(pool.train)} for pool in distilled]
    write_json(layout.POOLS, described, indent=None)
    base = split.groups["base"].classes
    whole = [example for example in source.train if example[1] < len(base)]
    write_shots(layout.NEGATIVES, base, whole if config.parallel.negatives == "all" else [])
    for seed in config.protocol.seeds:
        write_shots(layout.shots(seed), base, draw_shots(source.train, len(base), config.data.shots, seed))
