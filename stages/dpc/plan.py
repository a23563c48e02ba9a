"""Check the settings, write a digest of each later stage's code, and remove what other seeds left behind."""

from ddp.base.errors import reporting
from ddp.base.files import write_json
from stages.digest import digests
from stages.dpc import layout
from stages.leftovers import remove_others

SEEDED = ("teacher", "learner", "parallel", "features")


def main() -> None:
    seeds = layout.read_config().protocol.seeds
    for stage in ("split", "backbones", *SEEDED, "evaluate"):
        write_json(layout.plan(stage), {"code": digests([f"stages.dpc.{stage}"])})
    write_json(layout.plan("seeds"), seeds)
    remove_others({layout.trained(stage, seed) for stage in SEEDED for seed in seeds})


if __name__ == "__main__":
    with reporting():
        main()
