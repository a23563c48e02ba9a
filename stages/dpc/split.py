"""Find the data, halve its classes, draw each seed's shots and check the images."""

from dataclasses import replace
from pathlib import Path

from ddp.base.errors import reporting
from ddp.base.files import write_bytes, write_json
from ddp.data.images import check_images
from ddp.data.source import obtain
from ddp.dpc.datasets import Labelled, read_labelled
from ddp.dpc.protocol import draw_shots, few_shot_split
from stages.dpc import layout
from stages.layout import DOWNLOADS


def read(path: str, number: int) -> Labelled:
    """Generated images get relative paths, which hold in whichever workspace the stage's outputs are restored."""
    data = read_labelled(obtain(Path(path).expanduser(), DOWNLOADS, layout.DATA / str(number)))
    here, generated = f"{Path.cwd()}/", str(layout.DATA.absolute())
    train, test = (
        [(p.removeprefix(here) if p.startswith(generated) else p, y) for p, y in part]
        for part in (data.train, data.test)
    )
    return replace(data, train=train, test=test)


def main() -> None:
    config = layout.read_config()
    source, *targets = (read(path, number) for number, path in enumerate([config.data.path, *config.protocol.targets]))
    split, pools = few_shot_split(config, source, targets)
    base = len(split.groups["base"].classes)
    shots = {seed: draw_shots(source.train, base, config.data.shots, seed) for seed in config.protocol.seeds}
    for name, group in split.groups.items():
        print(f"{name}: {len(group.classes)} classes, {len(group.test):,} test images, template {group.template!r}")
    parts = [*shots.values(), *(group.test for group in split.groups.values())]
    split.digest = check_images([Path(path) for path in sorted({path for part in parts for path, _ in part})])
    write_bytes(layout.SPLIT, split.model_dump_json().encode())
    write_json(layout.POOLS, {name: pool.model_dump() for name, pool in pools.items()}, indent=None)
    write_json(layout.SHOTS, shots, indent=None)


if __name__ == "__main__":
    with reporting():
        main()
