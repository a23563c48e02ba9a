"""Put the last task's prompts and statistics, and the decision rule into one model file."""

import json
from dataclasses import replace

from ddp.base.arrays import read_arrays
from ddp.config import Config
from ddp.decide.tuning import list_settings
from ddp.experiments import layout
from ddp.library.pictures import make_key
from ddp.methods.prompts.bank import Bank
from ddp.model.file import write_model
from ddp.model.model import Model, needs_statistics


def main() -> None:
    tasks = layout.read_split().tasks
    *_, last = tasks
    config = Config.read(layout.PARAMS)
    config = config.updated(list_settings(json.loads(layout.SUMMARY.read_bytes()).get("chosen", {})))
    if not config.prompts.enabled:
        print("With the prompts off, the model file has no classes.")
        write_model(Model(layout.read_backbone(), config, layout.read_partner()), layout.MODEL)
        return
    statistics = read_arrays(layout.locate("statistics", last))[0] if needs_statistics(config) else {}
    environment = json.loads(layout.environment("train", last).read_bytes())
    names_file = layout.METHODS / "names" / layout.STATE
    names = read_arrays(names_file)[0] if config.gate.enabled and names_file.exists() else {}
    index = layout.read_index()
    trained = frozenset(make_key(index.digests[row]) for task in tasks.values() for row in task.train)
    model = Model(layout.read_backbone(), config, layout.read_partner(), gate=statistics, names=names, trained=trained)
    model = replace(model, environment=environment).with_bank(Bank.load(layout.locate("prompts", last)))
    write_model(model, layout.MODEL)
