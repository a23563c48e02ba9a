"""Learn all classes but one, then add that one from 20 positives alone, or from all training images.

python -m benchmarks.few_positives CLASS...

It takes the steps of `ddp learn` on the stored features of a finished `fast` pipeline, so nothing is encoded again.
"""

import sys
from collections.abc import Sequence

import numpy as np

from ddp.compute.batches import map_rows
from ddp.config import Config
from ddp.decide.metrics import Ranking
from ddp.experiments import layout
from ddp.methods.task import Task
from ddp.model.model import Model
from ddp.tagger.learning import add_task, build_prompts
from ddp.tagger.predictor import Predictor
from stages.session import Session

POSITIVES = 20
DRAWS = 3


def main(*names: str) -> None:
    session = Session()
    images = session.index.images
    everything = range(session.index.train_count)
    held = session.index.eval_rows.tolist()

    def learn(model: Model, classes: list[str], rows: Sequence[int]) -> Model:
        labels = images.rows(rows).columns(classes).labels
        task = Task(classes, session.images, rows, labels, session.runtime, model.bank.tasks)
        return add_task(model, task, build_prompts(model, session.backbone))

    def figures(model: Model, name: str) -> tuple[float, float]:
        predictor = Predictor(model.without(set(images.classes) - {name}), session.backbone, session.runtime)
        logits = map_rows(lambda features: predictor(features).logits, session.images, held, [1], session.runtime, name)
        outcome = Ranking(logits, images.rows(held).columns([name]).labels).above(0)
        return outcome.ap[0], outcome.f1[0]

    print("| Class | AP, few | AP, all | F1, few | F1, all |\n|---|--:|--:|--:|--:|")
    for name in names:
        others = [other for other in images.classes if other != name]
        base = learn(Model(session.backbone.spec, Config.read(layout.PARAMS)), others, everything)
        positives = np.flatnonzero(images.rows(everything).columns([name]).labels == 1)
        draws = [
            np.random.default_rng(seed).choice(positives, POSITIVES, replace=False).tolist() for seed in range(DRAWS)
        ]
        few = np.array([figures(learn(base, [name], rows), name) for rows in draws])
        full = figures(learn(base, [name], everything), name)
        cells = [
            f"{values.mean():.1f} ± {np.ptp(values) / 2:.1f} | {whole:.1f}"
            for values, whole in zip(few.T, full, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
