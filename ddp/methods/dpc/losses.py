"""The losses beyond cross-entropy."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.towers import Backbone
from ddp.methods.dpc.model import Classes

ENSEMBLE = 60


def contrastive(similarities: Tensor) -> Tensor:
    """L_CL of S [L, L], whose diagonal holds the true pairs."""
    return -(similarities.log_softmax(1).diagonal() + similarities.log_softmax(0).diagonal()).mean() / 2


def divergence(target: Tensor, logits: Tensor) -> Tensor:
    """Σ over the images of KL(softmax target ‖ softmax logits), over B·C."""
    return F.kl_div(logits.log_softmax(1), target.log_softmax(1), reduction="sum", log_target=True) / logits.numel()


def consistency(v: Tensor, t: Tensor, plain_v: Tensor, plain_t: Tensor, scale: float) -> Tensor:
    """PromptSRC's three pulls towards promptless CLIP."""
    on_features = 25 * F.l1_loss(t, plain_t) + 10 * F.l1_loss(v, plain_v)
    return on_features + divergence(scale * plain_v @ plain_t.T, scale * v @ t.T)


@torch.no_grad()
def encode_ensemble(backbone: Backbone, names: Sequence[str]) -> Tensor:
    """t⁰: averaged over templates, and only then normalised."""
    from open_clip import OPENAI_IMAGENET_TEMPLATES

    each = [Classes(backbone, names, template("{}")).raw({}) for template in OPENAI_IMAGENET_TEMPLATES[:ENSEMBLE]]
    return F.normalize(torch.stack(each).mean(0), dim=-1)


def distillation_weight(data_set: str) -> float:
    return 200 if data_set in ("FGVCAircraft", "OxfordFlowers", "DescribableTextures") else 1000
