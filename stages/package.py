"""Put the last task's prompts and statistics, and the decision rule into one model file."""

import json

from ddp.base.arrays import read_arrays
from ddp.base.errors import reporting
from ddp.config import Config
from ddp.methods.prompts.bank import Bank
from ddp.tagger.model_file import ModelFile, needs_statistics
from ddp.teaching.evidence import key_of
from stages import layout


def main() -> None:
    tasks = layout.read_split().tasks
    *_, last = tasks
    config = Config.read(layout.PARAMS)
    statistics = read_arrays(layout.statistics(last))[0] if needs_statistics(config) else {}
    environment = json.loads(layout.environment("train", last).read_bytes())
    names_file = layout.METHODS / "names" / layout.STATE
    names = read_arrays(names_file)[0] if config.gate.enabled and names_file.exists() else {}
    bank = Bank.load(layout.prompts(last))
    model = ModelFile(layout.read_backbone(), config, bank, statistics, environment, names, layout.read_partner())
    index = layout.read_index()
    trained = (index.digests[row] for task in tasks.values() for row in task.train)
    model.with_trained(map(key_of, trained)).save(layout.MODEL)


if __name__ == "__main__":
    with reporting():
        main()
