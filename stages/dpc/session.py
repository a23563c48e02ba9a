"""What every DPC stage that runs a tower starts with."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import torch

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import read_arrays, write_arrays
from ddp.compute.optimizers import Tensors
from ddp.compute.runtime import Runtime
from ddp.methods.dpc.config import Schedule
from ddp.methods.dpc.evaluation import Judge
from ddp.methods.dpc.fitting import Run, Trained
from ddp.methods.dpc.tuning import Tuned
from stages.dpc import layout
from stages.resume import resumable


class Session:
    def __init__(self) -> None:
        self.config = layout.read_config()
        self.runtime, self.distils = Runtime.of(self.config.runtime), self.config.learner.name == "promptkd"

    def _backbone(self, role: str) -> Backbone:
        return Backbone(
            Checkpoint.load(layout.BACKBONES / f"{role}.safetensors"), self.runtime.device, self.runtime.dtype
        )

    @cached_property
    def backbone(self) -> Backbone:
        return self._backbone("student")

    @cached_property
    def text_backbone(self) -> Backbone:
        """The teacher's, under PromptKD."""
        return self._backbone("teacher") if self.distils else self.backbone

    def parameters(self, stage: str, seed: int, group: int = 0) -> Tensors:
        arrays, _ = read_arrays(layout.trained(stage, seed) / f"{group}.safetensors")
        return {name: torch.tensor(array, device=self.runtime.device) for name, array in arrays.items()}

    def teacher(self, seed: int) -> Tuned:
        return Tuned(self.text_backbone, self.parameters("teacher", seed))

    def train(self, stage: str, seed: int, schedule: Schedule, work: Callable[[Run], Trained], group: int = 0) -> None:
        """Resumably. The file's header holds each epoch's loss."""
        settings = self.config.model_dump_json(exclude={"runtime", "collaboration"})
        code = [Path("ddp", package) for package in ("backbone", "compute", "dpc")]
        with resumable(
            stage,
            seed,
            group,
            settings,
            self.backbone.spec,
            self.text_backbone.spec,
            layout.shots(seed),
            layout.POOLS,
            *code,
        ) as folder:
            parameters, losses = work(
                Run(f"the {stage} of seed {seed}", schedule, seed, self.runtime, folder / "epoch")
            )
            arrays = {name: value.numpy(force=True) for name, value in parameters.items()}
            write_arrays(layout.trained(stage, seed) / f"{group}.safetensors", arrays, losses)
        print(f"Loss: {losses[0]:.3f} in the first epoch, {losses[-1]:.3f} in the last.")

    def judges(self, seed: int, cached: bool = True) -> dict[str, Judge]:
        judges = {}
        for number, (name, group) in enumerate(layout.read_split().groups.items()):
            tuned, parallel = self.parameters("learner", seed), self.parameters("parallel", seed)
            if number and self.distils and self.config.transfer:  # a target's own student has no parallel image side
                tuned = self.parameters("learner", seed, number)
                parallel = tuned | {key: value for key, value in parallel.items() if key.startswith("text_")}
            cache = read_arrays(layout.features(seed, number))[0] if cached else {}
            backbones = self.backbone, self.text_backbone
            judges[name] = Judge(
                self.config.learner.name, *backbones, group, not number, tuned, parallel, self.runtime, cache
            )
        return judges
