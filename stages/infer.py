"""Cache s± on every evaluation image, for the classes whose prompts a task has changed."""

from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.similarities import save_similarities
from stages import layout
from stages.launch import launch
from stages.session import Session


def main(name: str) -> None:
    session = Session()
    bank = Bank.load(layout.prompts(name))
    rows = session.index.eval_rows.tolist()
    s = score_rows(session.prompts, bank.select(bank.changed), session.images, rows, session.runtime)
    if session.runtime.leads:
        save_similarities(layout.similarities(name), session.index.images.rows(rows).paths, bank.changed, s)
        session.record("infer", name)


if __name__ == "__main__":
    launch(main)
