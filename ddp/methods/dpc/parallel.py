"""The second stage: training the parallel prompt P′ on hard negatives. It is given the base classes alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ddp.compute.batches import Batch, sweep
from ddp.compute.optimizers import Tensors
from ddp.data.single_label import Examples
from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.fitting import Run, Trained, fit
from ddp.methods.dpc.images import pixels_of
from ddp.methods.dpc.learners import prompted_classes, prompts_of
from ddp.methods.dpc.losses import consistency, contrastive, ensemble_features
from ddp.methods.dpc.model import image_features, projector_statistics, scale
from ddp.methods.dpc.sampler import negative_classes
from ddp.methods.dpc.tuning import Tuned

RELEASED = {"text_first": (25.0, 1e-4)}  # a factor on the rate, and the weight decay


def train_parallel(
    tuned: Tuned,
    teacher: Tuned | None,
    names: Sequence[str],
    shots: Examples,
    negatives: Examples,
    config: DpcConfig,
    run: Run,
) -> Trained:
    """`negatives` are the images that a negative class is drawn from. PromptKD's `teacher` ranks and reads the text."""
    kind = config.kind
    backbone = tuned.backbone
    ranker = teacher or tuned
    classes = prompted_classes(kind, ranker.backbone, names)
    rank = ranker.classifier(kind, names)
    size = max(backbone.image.size, ranker.backbone.image.size)
    s = scale(backbone)
    _, top = config.sampler(len(names))
    plain_t = ensemble_features(backbone, names) if kind.regularised else None
    pool = pixels_of(negatives, size)
    pool_labels = np.array([label for _, label in negatives])

    def loss(prompts: Tensors, rows: Tensor, anchors: Tensor, step: int) -> Tensor:
        random = np.random.default_rng([run.seed, 0, step])
        labels = [shots[row][1] for row in rows.tolist()]
        anchor_features, logits = rank(anchors)
        wrong = negative_classes(logits.numpy(force=True), labels, top, random)
        drawn = [int(random.choice(np.flatnonzero(pool_labels == label))) for label in wrong]
        others = pool.read(Batch(drawn, random.integers(2**32, size=len(drawn)).tolist())).to(anchors.device)
        pixels = torch.cat([anchors, others])
        y = torch.tensor(labels + wrong, device=anchors.device)
        if "visual" in prompts or not wrong:
            v = image_features(backbone.image, pixels, prompts, training=True)
        else:  # P′ does not reach the images, so the ranking has already encoded the anchors
            v = torch.cat([anchor_features, image_features(backbone.image, others, prompts)])
        if plain_t is None:
            return contrastive(s * v @ classes.features(prompts, y).T)
        t = classes.features(prompts)
        return contrastive(s * v @ t[y].T) + consistency(v, t, image_features(backbone.image, pixels, {}), plain_t, s)

    aggregation = config.aggregation(run.schedule.epochs) if kind.regularised else None
    boosts = RELEASED if config.parallel.reading == "released" else None
    parameters, losses = fit(tuned.parameters, loss, pixels_of(shots, size), len(shots), run, aggregation, boosts)
    if kind.distils:
        plain = sweep(pixels_of(shots, backbone.image.size), range(len(shots)), run.runtime, "statistics")
        parameters |= projector_statistics(backbone.image, (pixels for _, pixels in plain), prompts_of(parameters))
    return parameters, losses
