"""The second stage: training the parallel prompt P′ on hard negatives. It is given the base classes alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ddp.compute.batches import Batch
from ddp.compute.parameters import Tensors
from ddp.data.dataset import Examples
from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.fitting import Run, Trained, add_statistics, fit, open_pixels
from ddp.methods.dpc.learners import prepare_classes
from ddp.methods.dpc.losses import consistency, contrastive, encode_ensemble
from ddp.methods.dpc.model import encode_images, read_scale
from ddp.methods.dpc.tuning import Tuned

AT_LEAST = 2
RELEASED = {"text_first": (25.0, 1e-4)}  # a factor on the rate, and the weight decay


def choose_negatives(logits: np.ndarray, labels: Sequence[int], top: int, random: np.random.Generator) -> list[int]:
    """From the frozen learner's logits [anchors, classes]: distinct classes, none of them an anchor's."""
    used = set(labels)
    negatives = []
    for row, label in zip(logits, labels, strict=True):
        wrong = [index for index in np.argsort(-row, kind="stable").tolist() if index != label][: top - 1]
        survivors = [index for index in wrong if index not in used]
        if len(survivors) < AT_LEAST:
            free = [index for index in range(len(row)) if index not in used and index not in survivors]
            survivors += random.permutation(free)[: AT_LEAST - len(survivors)].astype(int).tolist()
        used.update(survivors)
        negatives += survivors
    return negatives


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
    classes = prepare_classes(kind, ranker.backbone, names)
    rank = ranker.classifier(kind, names)
    size = max(backbone.image.size, ranker.backbone.image.size)
    s = read_scale(backbone)
    _, top = config.sampler(len(names))
    plain_t = encode_ensemble(backbone, names) if kind.regularised else None
    pool = open_pixels(negatives, size)
    pool_labels = np.array([label for _, label in negatives])

    def loss(prompts: Tensors, rows: Tensor, anchors: Tensor, step: int) -> Tensor:
        random = np.random.default_rng([run.seed, 0, step])
        labels = [shots[row][1] for row in rows.tolist()]
        anchor_features, logits = rank(anchors)
        wrong = choose_negatives(logits.numpy(force=True), labels, top, random)
        drawn = [int(random.choice(np.flatnonzero(pool_labels == label))) for label in wrong]
        others = pool.read(Batch(drawn, random.integers(2**32, size=len(drawn)).tolist())).to(anchors.device)
        pixels = torch.cat([anchors, others])
        y = torch.tensor(labels + wrong, device=anchors.device)
        if "visual" in prompts or not wrong:
            v = encode_images(backbone.image, pixels, prompts, training=True)
        else:  # P′ does not reach the images, so the ranking has already encoded the anchors
            v = torch.cat([anchor_features, encode_images(backbone.image, others, prompts)])
        if plain_t is None:
            return contrastive(s * v @ classes.features(prompts, y).T)
        t = classes.features(prompts)
        return contrastive(s * v @ t[y].T) + consistency(v, t, encode_images(backbone.image, pixels, {}), plain_t, s)

    aggregation = config.aggregation(run.schedule.epochs) if kind.regularised else None
    boosts = RELEASED if config.parallel.reading == "released" else None
    parameters, losses = fit(tuned.parameters, loss, open_pixels(shots, size), run, aggregation, boosts)
    if kind.distils:
        parameters = add_statistics(parameters, backbone.image, shots, run.runtime)
    return parameters, losses
