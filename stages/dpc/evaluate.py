"""Write the metrics, the curves, and the first seed's model."""

import json
from collections.abc import Callable

from ddp.base.arrays import read_arrays
from ddp.base.files import write_csv, write_json
from ddp.decide.metrics import round_figures
from ddp.experiments.layout import METRICS, write_losses
from ddp.methods.dpc.protocol import summarise
from ddp.model.dpc import DpcModel
from stages.dpc import layout
from stages.dpc.session import Session

COLUMNS = ("weight", "base", "new", "h")


def main() -> None:
    session = Session()
    config = session.config
    first = config.protocol.seeds[0]
    seeds = [session.scorers(seed) for seed in config.protocol.seeds]

    def at(weight: Callable[[str], float | None]) -> dict:
        by_seed = [{name: scorer.accuracy(weight(name)) for name, scorer in seed.items()} for seed in seeds]
        return round_figures(summarise(by_seed))

    summary = {"zero_shot": at(lambda _: None), "learner": at(lambda _: 0.0), "dpc": at(config.weight)}
    write_json(METRICS / "dpc.json", summary)
    curve = [{"weight": weight} | at(lambda _, weight=weight: weight) for weight in sorted(config.collaboration.grid)]  # type: ignore[misc]
    write_csv(METRICS / "dpc_weights.csv", curve, COLUMNS)
    for stage in ("learner", "parallel"):
        _, losses = read_arrays(layout.trained(stage, first) / "0.safetensors")
        write_losses(METRICS / "dpc_loss" / f"{stage}.csv", losses)

    base = seeds[0]["base"]
    tensors = {f"{kind}/{key}": value for kind in ("tuned", "parallel") for key, value in getattr(base, kind).items()}
    for name, scorer in seeds[0].items():
        constants = scorer.prompts(config.weight(name)) | {"classes": scorer.texts(config.weight(name))}
        tensors |= {f"{name}/{key}": value for key, value in constants.items() if key != "text"}
    groups = {name: scorer.group.classes for name, scorer in seeds[0].items()}
    arrays = {key: value.numpy(force=True) for key, value in tensors.items()}
    environment = json.loads((layout.trained("parallel", first) / "environment.json").read_bytes())
    DpcModel(session.backbone.spec, config, groups, arrays, environment).save(layout.MODEL)
    for name, figures in summary.items():
        print(f"{name:<10} Base {figures['base']:.1f}, New {figures['new']:.1f}, H {figures['h']:.1f}")
