"""Put the last task's prompts and statistics, and the decision rule into one model file."""

from ddp.base.arrays import read_arrays
from ddp.base.errors import reporting
from ddp.methods.prompts.bank import Bank
from ddp.tagger.model_file import ModelFile
from stages import layout


def main() -> None:
    *_, last = layout.read_split().tasks
    config = layout.read_config()
    statistics = read_arrays(layout.statistics(last))[0] if config.gate.enabled else {}
    ModelFile(layout.read_backbone(), config, Bank.load(layout.prompts(last)), statistics).save(layout.MODEL)


if __name__ == "__main__":
    with reporting():
        main()
