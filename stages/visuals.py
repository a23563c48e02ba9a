"""The report's pictures that need the encoder or t-SNE. No `pcd` or `gate` setting affects them."""

from typing import Any

from ddp.base.errors import reporting
from ddp.base.files import write_json
from ddp.compute.batches import Order
from ddp.data.images import open_image
from ddp.figures.canvas import data_uri
from ddp.figures.cases import notable, tile
from ddp.figures.prompts import embedding, similarity_map
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import BankScorer
from ddp.methods.prompts.similarities import margins_by_task
from ddp.methods.prompts.text import polarities
from stages import layout
from stages.session import Session


def main() -> None:
    session, tasks = Session(), layout.read_split().tasks
    *_, last = tasks
    bank, encoder, runtime = Bank.load(layout.prompts(last)), session.encoder, session.runtime
    rows = session.index.eval_rows[tasks[last].evaluate].tolist()
    images = session.index.images.rows(rows).columns(bank.classes)
    margins = margins_by_task([layout.similarities(name) for name in tasks])[-1][tasks[last].evaluate]

    cases: dict[str, list[dict[str, Any]]] = {}
    for kind, row, column in notable(margins, images.labels):
        name, path = bank.classes[column], images.paths[row]
        features = encoder.features(session.source().read(Order([rows[row]])).to(runtime.device))
        weights = BankScorer(encoder, bank.select([name]), runtime)(features)[1][0, 0, 1:].view(encoder.tower.side, -1)
        case = {"class": name, "image": path.name, "margin": float(margins[row, column])}
        cases.setdefault(kind, []).append(case | {"picture": tile(open_image(path), weights.numpy(force=True))})
    signs = ["positive", "negative"][polarities(session.config.prompts)]
    figures = {"embedding": embedding(bank, signs), "similarity": similarity_map(bank)}
    write_json(
        layout.VISUALS, {"cases": cases} | {name: content and data_uri(content) for name, content in figures.items()}
    )


if __name__ == "__main__":
    with reporting():
        main()
