"""`python -m stages.join NODE`: lend this machine to each stage that the first node runs, until interrupted."""

import argparse

from ddp.base.errors import DDPError, reporting
from ddp.experiments import layout
from ddp.sections import RuntimeConfig
from stages.launch import run_torchrun


def main(node: int) -> None:
    runtime = layout.read_section("runtime", RuntimeConfig)
    if not 0 < node < runtime.nodes:
        raise DDPError(f"NODE should be above 0 and below runtime.nodes={runtime.nodes}. Node 0 runs dvc.")
    while True:
        run_torchrun(runtime, node, [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("node", type=int)
    with reporting():
        main(parser.parse_args().node)
