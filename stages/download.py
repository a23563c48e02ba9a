"""Download, generate or find the data, check every image, and write the index."""

from pathlib import Path

from ddp.base.errors import reporting
from ddp.data.index import Index
from ddp.readers.named import obtain
from ddp.readers.read import both_sets
from stages import layout


def main() -> None:
    config = layout.read_config().data
    train, held = both_sets(obtain(Path(config.path), layout.DOWNLOADS, layout.DATA), config)
    print(f"Training: {train.overview()}\nEvaluation: {len(held):,} images.")
    Index.of(train, held).save(layout.INDEX, layout.bases())


if __name__ == "__main__":
    with reporting():
        main()
