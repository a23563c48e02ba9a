"""The first stage: training a learner's own prompts P."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.compute.optimizers import Tensors
from ddp.data.single_label import Examples
from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.fitting import Run, Trained, fit
from ddp.methods.dpc.images import pixels_of
from ddp.methods.dpc.kinds import TEACHER, Kind
from ddp.methods.dpc.learners import initial, initial_student, prompted_classes, prompts_of
from ddp.methods.dpc.losses import consistency, distillation_weight, divergence, ensemble_features
from ddp.methods.dpc.model import image_features, scale
from ddp.methods.dpc.protocol import Pool


@dataclass(frozen=True)
class Tuned:
    """A frozen learner."""

    backbone: Backbone
    parameters: Tensors

    def classifier(self, kind: Kind, names: Sequence[str]) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """From pixels to their features and logits."""
        prompts = prompts_of(self.parameters)
        t = scale(self.backbone) * prompted_classes(kind, self.backbone, names).features(prompts)

        @torch.no_grad()
        def classify(pixels: Tensor) -> tuple[Tensor, Tensor]:
            v = image_features(self.backbone.image, pixels, prompts)
            return v, v @ t.T

        return classify


def tune(kind: Kind, backbone: Backbone, names: Sequence[str], shots: Examples, config: DpcConfig, run: Run) -> Trained:
    """CoOp, MaPLe or PromptSRC."""
    classes = prompted_classes(kind, backbone, names)
    s = scale(backbone)
    labels = torch.tensor([label for _, label in shots], device=backbone.device)
    plain_t = ensemble_features(backbone, names) if kind.regularised else None

    def loss(prompts: Tensors, rows: Tensor, pixels: Tensor, _: int) -> Tensor:
        v = image_features(backbone.image, pixels, prompts)
        t = classes.features(prompts)
        value = F.cross_entropy(s * v @ t.T, labels[rows])
        if plain_t is None:
            return value
        return value + consistency(v, t, image_features(backbone.image, pixels, {}), plain_t, s)

    start = initial(kind, backbone, config.depth, run.seed)
    aggregation = config.aggregation(run.schedule.epochs) if kind.regularised else None
    return fit(start, loss, pixels_of(shots, backbone.image.size), len(shots), run, aggregation)


def distil(student: Backbone, teacher: Tuned, pool: Pool, config: DpcConfig, run: Run) -> Trained:
    """PromptKD's student, on the pool's images without their labels. It keeps the teacher's text prompts."""
    text = {name: value for name, value in teacher.parameters.items() if name.startswith("text_")}
    t = prompted_classes(config.kind, teacher.backbone, pool.classes).features(prompts_of(text))
    teach = teacher.classifier(TEACHER, pool.classes)
    weight = distillation_weight(pool.name)
    s = scale(student)

    def loss(prompts: Tensors, _: Tensor, pixels: Tensor, __: int) -> Tensor:
        logits = s * image_features(student.image, pixels, prompts, training=True) @ t.T
        return weight * divergence(teach(pixels)[1], logits)

    source = pixels_of(pool.train, max(student.image.size, teacher.backbone.image.size))
    start = initial_student(config.kind, student, t.shape[1], config.depth, run.seed)
    parameters, losses = fit(start, loss, source, len(pool.train), run)
    return parameters | text, losses
