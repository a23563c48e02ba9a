"""Download, generate or find the data, check every image, and write the index."""

from pathlib import Path

from ddp.base.errors import join_some
from ddp.data.index import Index
from ddp.experiments import layout
from ddp.experiments.watching import list_further_places, list_watched
from ddp.readers.named import obtain
from ddp.readers.read import read_sets
from ddp.readers.records import describe_dataset
from ddp.sections import DataConfig


def warn_of_unwatched(data: Path, images: list[Path]) -> None:
    if missing := sorted(set(list_further_places(data, images)) - set(list_watched(Path("dvc.yaml")))):
        print(f"DVC does not watch {join_some(missing, most=3)}. To have it notice changes there, run: ddp configure")


def main() -> None:
    config = layout.read_section("data", DataConfig)
    sets = read_sets(obtain(Path(config.path), layout.DOWNLOADS.absolute(), layout.DATA), config)
    print(f"Training, on {sets[0].split}: {describe_dataset(sets[0])}")
    for purpose, images in zip(("Evaluation", "Choosing settings"), sets[1:], strict=False):
        print(f"{purpose}, on {images.split}: {len(images):,} images.")
    warn_of_unwatched(Path(config.path), [path for images in sets for path in images.paths])
    Index.of(*sets).save(layout.INDEX, layout.read_bases())
