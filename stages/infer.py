"""Cache s± on every evaluation image, for the classes whose prompts a task has changed."""

from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.similarities import save_similarities
from ddp.sections import PromptsConfig
from stages import layout
from stages.session import Session


def main(name: str) -> None:
    session = Session()
    bank = Bank.load(layout.locate("prompts", name))
    rows = session.index.eval_rows.tolist()
    config = layout.read_section("prompts", PromptsConfig)
    s = score_rows(config, bank.select(bank.changed), session.images, rows, session.runtime)
    if session.runtime.leads:
        save_similarities(layout.locate("similarities", name), session.index.images.rows(rows).paths, bank.changed, s)
        session.record_environment("infer", name)
