"""The report's pictures that need the encoder or t-SNE. No `pcd` or `gate` setting affects them."""

from typing import Any

from ddp.base.files import write_json
from ddp.data.images import open_image
from ddp.experiments import layout
from ddp.figures.activation import draw_tile, find_notable
from ddp.figures.canvas import as_data_uri
from ddp.figures.prompts import draw_embedding, draw_similarities
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import encode_patches, map_activations
from ddp.methods.prompts.placement import Placement
from ddp.methods.prompts.similarities import Margins
from ddp.sections import PromptsConfig
from stages.session import Session


def main() -> None:
    if not layout.read_section("prompts", PromptsConfig).enabled:
        write_json(layout.VISUALS, {"cases": {}, "embedding": None, "similarity": None})
        return
    session = Session()
    tasks = session.split.tasks
    *_, last = tasks
    bank = Bank.load(layout.locate("prompts", last))
    placement = Placement(session.encoder, layout.read_section("prompts", PromptsConfig))
    rows = session.index.eval_rows[tasks[last].evaluate].tolist()
    images = session.index.images.rows(rows).columns(bank.classes)
    files = [layout.locate("similarities", task) for task in tasks]
    margins = Margins(lambda task: files[task].read_bytes(), list(session.split.seen.values()))[len(files) - 1]
    margins = margins[tasks[last].evaluate]

    cases: dict[str, list[dict[str, Any]]] = {}
    for kind, row, column in find_notable(margins, images.labels):
        name = bank.classes[column]
        path = images.paths[row]
        features = encode_patches(placement.encoder, path, session.runtime)
        (weights,) = map_activations(placement.config, bank.select([name]), features, session.runtime)
        case = {"class": name, "image": path.name, "margin": float(margins[row, column])}
        cases.setdefault(kind, []).append(case | {"picture": draw_tile(open_image(path), weights)})
    signs = ["positive", "negative"][placement.config.polarities]
    figures = {"embedding": draw_embedding(bank, signs), "similarity": draw_similarities(bank)}
    pictures = {name: content and as_data_uri(content) for name, content in figures.items()}
    write_json(layout.VISUALS, {"cases": cases} | pictures)
