"""The first stage: training a learner's own prompts P."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.compute.parameters import Tensors
from ddp.data.dataset import Examples
from ddp.methods.dpc.config import TEACHER, DpcConfig, Kind
from ddp.methods.dpc.fitting import Run, Trained, add_statistics, fit, open_pixels
from ddp.methods.dpc.learners import build_prompts, prepare_classes, start_learner, start_student
from ddp.methods.dpc.losses import consistency, distillation_weight, divergence, encode_ensemble
from ddp.methods.dpc.model import encode_images, read_scale
from ddp.methods.dpc.protocol import Pool


@dataclass(frozen=True)
class Tuned:
    """A frozen learner."""

    backbone: Backbone
    parameters: Tensors

    def classifier(self, kind: Kind, names: Sequence[str]) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """From pixels to their features and logits."""
        prompts = build_prompts(self.parameters)
        t = read_scale(self.backbone) * prepare_classes(kind, self.backbone, names).features(prompts)

        @torch.no_grad()
        def classify(pixels: Tensor) -> tuple[Tensor, Tensor]:
            v = encode_images(self.backbone.image, pixels, prompts)
            return v, v @ t.T

        return classify


def tune(kind: Kind, backbone: Backbone, names: Sequence[str], shots: Examples, config: DpcConfig, run: Run) -> Trained:
    """CoOp, MaPLe or PromptSRC."""
    classes = prepare_classes(kind, backbone, names)
    s = read_scale(backbone)
    labels = torch.tensor([label for _, label in shots], device=backbone.device)
    plain_t = encode_ensemble(backbone, names) if kind.regularised else None

    def loss(prompts: Tensors, rows: Tensor, pixels: Tensor, _: int) -> Tensor:
        v = encode_images(backbone.image, pixels, prompts)
        t = classes.features(prompts)
        value = F.cross_entropy(s * v @ t.T, labels[rows])
        if plain_t is None:
            return value
        return value + consistency(v, t, encode_images(backbone.image, pixels, {}), plain_t, s)

    start = start_learner(kind, backbone, config.depth, run.seed)
    aggregation = config.aggregation(run.schedule.epochs) if kind.regularised else None
    return fit(start, loss, open_pixels(shots, backbone.image.size), run, aggregation)


def distil(student: Backbone, teacher: Tuned, pool: Pool, config: DpcConfig, run: Run) -> Trained:
    """PromptKD's student, on the pool's images without their labels. It keeps the teacher's text prompts."""
    text = {name: value for name, value in teacher.parameters.items() if name.startswith("text_")}
    t = prepare_classes(config.kind, teacher.backbone, pool.classes).features(build_prompts(text))
    teach = teacher.classifier(TEACHER, pool.classes)
    weight = distillation_weight(pool.name)
    s = read_scale(student)

    def loss(prompts: Tensors, _: Tensor, pixels: Tensor, __: int) -> Tensor:
        logits = s * encode_images(student.image, pixels, prompts, training=True) @ t.T
        return weight * divergence(teach(pixels)[1], logits)

    source = open_pixels(pool.train, max(student.image.size, teacher.backbone.image.size))
    start = start_student(config.kind, student, t.shape[1], config.depth, run.seed)
    parameters, losses = fit(start, loss, source, run)
    return add_statistics(parameters, student.image, pool.train, run.runtime) | text, losses
