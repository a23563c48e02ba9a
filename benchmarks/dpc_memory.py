"""Peak memory of a MaPLe step and of a DPC step on as many images, with ViT-B/16's random weights on the CPU.

python -m benchmarks.dpc_memory learner|parallel
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.timing import once
from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.compute.runtime import Runtime
from ddp.methods.dpc.config import DpcConfig, Schedule
from ddp.methods.dpc.fitting import Run
from ddp.methods.dpc.learners import start_learner
from ddp.methods.dpc.parallel import train_parallel
from ddp.methods.dpc.tuning import Tuned, tune
from ddp.sections import BackboneConfig, RuntimeConfig

NAMES = ["forest", "river", "highway", "lake", "pasture", "factory"]


def main(stage: str) -> None:
    runtime = Runtime.of(RuntimeConfig(device="cpu"))
    config = DpcConfig().updated({"learner.name": "maple"})
    backbone = Backbone(load_checkpoint(BackboneConfig(name="ViT-B-16-quickgelu:random")), runtime.device)
    with tempfile.TemporaryDirectory() as folder:
        Image.effect_noise((224, 224), 50).save(path := Path(folder, "noise.png"))
        shots = [(str(path), label) for label in range(len(NAMES))]

        def step() -> object:
            if stage == "learner":
                return tune(config.kind, backbone, NAMES, shots, config, Run(stage, Schedule(0.002, 1, 6), 1, runtime))
            tuned = Tuned(backbone, start_learner(config.kind, backbone, config.depth, 1))
            # Two anchors with two negatives each are six images too.
            return train_parallel(
                tuned, None, NAMES, shots[:2], shots, config, Run(stage, Schedule(0.002, 1, 2), 1, runtime)
            )

        print(f"{stage}: {once(step, runtime.device).peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
