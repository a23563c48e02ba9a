"""Check the settings, write a digest of each later stage's code, and remove what other seeds left behind."""

from pathlib import Path
from typing import Any

from ddp.base.files import write_json
from ddp.experiments.layout import remove_others
from ddp.experiments.watching import guard_places
from stages.digest import Target, digest_code
from stages.dpc import layout

SEEDED = ("teacher", "learner", "parallel", "features")


def main() -> None:
    config = layout.read_config()
    seeds = config.protocol.seeds
    names = [config.backbone.name, *([config.teacher.name] if config.kind.distils else [])]
    weights = guard_places(Path("dpc", "dvc.yaml"), config.data.path, "backbones", *names)
    for stage in ("split", "backbones", *SEEDED, "evaluate"):
        plan: dict[str, Any] = {"code": digest_code([Target(f"stages.dpc.{stage}", "main")])}
        if stage == "backbones":
            plan["weights"] = weights
        elif stage in SEEDED:
            plan["precision"] = config.runtime.precision
        write_json(layout.plan(stage), plan)
    write_json(layout.plan("seeds"), seeds)
    remove_others({layout.trained(stage, seed) for stage in SEEDED for seed in seeds})
