"""Download, generate or find the data, check every image, and write the index."""

from pathlib import Path

from ddp.base.errors import join_some
from ddp.data.index import Index
from ddp.experiments.watching import list_further_places, list_watched
from ddp.readers.named import obtain
from ddp.readers.read import read_both_sets
from ddp.readers.records import describe_dataset
from ddp.sections import DataConfig
from stages import layout


def warn_of_unwatched(data: Path, images: list[Path]) -> None:
    if missing := sorted(set(list_further_places(data, images)) - set(list_watched(Path("dvc.yaml")))):
        print(f"DVC does not watch {join_some(missing, most=3)}. To have it notice changes there, run: ddp configure")


def main() -> None:
    config = layout.read_section("data", DataConfig)
    train, held = read_both_sets(obtain(Path(config.path), layout.DOWNLOADS, layout.DATA), config)
    print(f"Training: {describe_dataset(train)}\nEvaluation: {len(held):,} images.")
    warn_of_unwatched(Path(config.path), train.paths + held.paths)
    Index.of(train, held).save(layout.INDEX, layout.bases())
