"""What every DPC stage that runs a tower starts with."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch

from ddp.backbone.checkpoint import Checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.files import write_json
from ddp.compute.parameters import Tensors
from ddp.compute.runtime import Runtime
from ddp.methods.dpc.config import Schedule
from ddp.methods.dpc.evaluation import GroupScorer
from ddp.methods.dpc.fitting import Run, Trained
from ddp.methods.dpc.tuning import Tuned
from stages.dpc import layout
from stages.dpc.layout import Seed
from stages.live import watch
from stages.session import resumable

TRAINING = ("teacher", "learner", "parallel")


class Session:
    def __init__(self) -> None:
        self.config = layout.read_config()
        self.runtime = replace(Runtime.of(self.config.runtime), watch=watch)

    def _backbone(self, role: str) -> Backbone:
        checkpoint = Checkpoint.load(layout.BACKBONES / f"{role}.safetensors")
        return Backbone(checkpoint, self.runtime.device, self.runtime.dtype)

    @cached_property
    def backbone(self) -> Backbone:
        return self._backbone("student")

    @cached_property
    def text_backbone(self) -> Backbone:
        """The teacher's, under PromptKD."""
        return self._backbone("teacher") if self.config.kind.distils else self.backbone

    def parameters(self, stage: str, seed: Seed, group: int = 0) -> Tensors:
        arrays, _ = read_arrays(layout.trained(stage, seed) / f"{group}.safetensors")
        return {name: torch.tensor(array, device=self.runtime.device) for name, array in arrays.items()}

    def teacher(self, seed: Seed) -> Tuned:
        return Tuned(self.text_backbone, self.parameters("teacher", seed))

    def train(self, stage: str, seed: Seed, schedule: Schedule, work: Callable[[Run], Trained], group: int = 0) -> None:
        """Resumably. The file's header holds each epoch's loss."""
        settings = self.config.model_dump_json(exclude={"runtime", "collaboration"})
        earlier = [layout.trained(other, seed) for other in TRAINING[: TRAINING.index(stage)]]
        files = [layout.plan(stage), layout.BACKBONES, layout.shots(seed), layout.POOLS, layout.NEGATIVES, *earlier]
        with resumable(self.runtime, stage, seed, group, settings, *files) as folder:
            run = Run(f"{stage} of seed {seed}", schedule, int(seed), self.runtime, folder / "epoch")
            parameters, losses = work(run)
            arrays = {name: value.numpy(force=True) for name, value in parameters.items()}
            write_arrays(layout.trained(stage, seed) / f"{group}.safetensors", arrays, losses)
            write_json(layout.trained(stage, seed) / "environment.json", self.runtime.environment())
        print(f"Loss: {losses[0]:.3f} in the first epoch, {losses[-1]:.3f} in the last.")

    def scorers(self, seed: Seed, cached: bool = True) -> dict[str, GroupScorer]:
        source = self.parameters("learner", seed)
        source_parallel = self.parameters("parallel", seed)
        student_for_each = self.config.kind.distils and self.config.transfer
        scorers = {}
        for number, (name, group) in enumerate(layout.read_split().groups.items()):
            tuned = source
            parallel = source_parallel
            if number and student_for_each:  # a target's own student has no parallel image side
                tuned = self.parameters("learner", seed, number)
                parallel = tuned | {key: value for key, value in parallel.items() if key.startswith("text_")}
            cache = read_arrays(layout.features(seed, number))[0] if cached else {}
            backbones = self.backbone, self.text_backbone
            prompts = tuned, parallel
            scorers[name] = GroupScorer(self.config.kind, *backbones, group, not number, *prompts, self.runtime, cache)
        return scorers
