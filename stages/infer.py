"""Cache s± on every evaluation image, for the classes whose prompts a task has changed."""

import numpy as np

from ddp.experiments import layout
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.similarities import save_similarities
from ddp.sections import PromptsConfig
from stages.session import Session


def main(name: str) -> None:
    session = Session()
    bank = Bank.load(layout.locate("prompts", name))
    rows = session.index.scored_rows
    config = layout.read_section("prompts", PromptsConfig)
    classes = bank.changed if config.enabled else []
    s = np.empty((len(rows), 0, 2))
    if classes:
        s = score_rows(config, bank.select(classes), session.images, rows, session.runtime)
    if session.runtime.leads:
        save_similarities(layout.locate("similarities", name), session.index.images.rows(rows).paths, classes, s)
        session.record_environment("infer", name)
