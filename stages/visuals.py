"""The report's pictures that need the encoder or t-SNE. No `pcd` or `gate` setting affects them."""

from typing import Any

from ddp.base.errors import reporting
from ddp.base.files import write_json
from ddp.data.images import open_image
from ddp.figures.canvas import data_uri
from ddp.figures.cases import notable, tile
from ddp.figures.prompts import embedding, similarity_map
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import activation_maps, patch_features
from ddp.methods.prompts.placement import Placement
from ddp.methods.prompts.similarities import margins_by_task
from stages import layout
from stages.session import Session


def main() -> None:
    session = Session()
    tasks = layout.read_split().tasks
    *_, last = tasks
    bank = Bank.load(layout.prompts(last))
    placement = Placement(session.encoder, session.prompts)
    rows = session.index.eval_rows[tasks[last].evaluate].tolist()
    images = session.index.images.rows(rows).columns(bank.classes)
    margins = margins_by_task([layout.similarities(name) for name in tasks])[-1][tasks[last].evaluate]

    cases: dict[str, list[dict[str, Any]]] = {}
    for kind, row, column in notable(margins, images.labels):
        name = bank.classes[column]
        path = images.paths[row]
        features = patch_features(placement.encoder, path, session.runtime)
        (weights,) = activation_maps(placement.config, bank.select([name]), features, session.runtime)
        case = {"class": name, "image": path.name, "margin": float(margins[row, column])}
        cases.setdefault(kind, []).append(case | {"picture": tile(open_image(path), weights)})
    signs = ["positive", "negative"][session.prompts.polarities]
    figures = {"embedding": embedding(bank, signs), "similarity": similarity_map(bank)}
    pictures = {name: content and data_uri(content) for name, content in figures.items()}
    write_json(layout.VISUALS, {"cases": cases} | pictures)


if __name__ == "__main__":
    with reporting():
        main()
