"""Download, generate or find the data, check every image, and write the index."""

from pathlib import Path

from ddp.base.errors import listing, reporting
from ddp.data.index import Index
from ddp.experiments.watching import further_places, watched_places
from ddp.readers.config import DataConfig
from ddp.readers.named import obtain
from ddp.readers.read import both_sets
from ddp.readers.records import overview
from stages import layout


def warn_of_unwatched(data: Path, images: list[Path]) -> None:
    if missing := sorted(set(further_places(data, images)) - set(watched_places(Path("dvc.yaml")))):
        print(f"DVC does not watch {listing(missing, most=3)}. To have it notice changes there, run: ddp configure")


def main() -> None:
    config = layout.read_section("data", DataConfig)
    train, held = both_sets(obtain(Path(config.path), layout.DOWNLOADS, layout.DATA), config)
    print(f"Training: {overview(train)}\nEvaluation: {len(held):,} images.")
    warn_of_unwatched(Path(config.path), train.paths + held.paths)
    Index.of(train, held).save(layout.INDEX, layout.bases())


if __name__ == "__main__":
    with reporting():
        main()
