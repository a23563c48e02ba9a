"""Find the data, halve its classes, draw each seed's shots and check the images."""

from dataclasses import replace
from pathlib import Path

from ddp.base.errors import reporting
from ddp.base.files import write_bytes, write_json
from ddp.data.images import check_images
from ddp.data.single_label import Labelled
from ddp.methods.dpc.protocol import Shots, draw_shots, few_shot_split
from ddp.readers.named import obtain
from ddp.readers.single_label import read_labelled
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
    for name, group in split.groups.items():
        print(f"{name}: {len(group.classes)} classes, {len(group.test):,} test images, template {group.template!r}")
    split.digest = check_images([Path(path) for group in split.groups.values() for path, _ in group.test])
    write_bytes(layout.SPLIT, split.model_dump_json().encode())
    used = list(pools.values()) if config.learner.name == "promptkd" else [pools["base"]]
    write_json(layout.POOLS, [pool.model_dump() for pool in used], indent=None)
    base = split.groups["base"].classes
    for seed in config.protocol.seeds:
        train = draw_shots(source.train, len(base), config.data.shots, seed)
        shots = Shots(classes=base, train=train, digest=check_images([Path(path) for path, _ in train]))
        write_bytes(layout.shots(seed), shots.model_dump_json().encode())


if __name__ == "__main__":
    with reporting():
        main()
