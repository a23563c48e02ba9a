"""Names that compete for each token v of an image, with the vectors t.

    p(v) = softmax over the names of 70·(v·t)
    share = ½·[√p(summary) + the mean √p of the best patches]
    vote = (30/n)^¾·trust·(share − level/2)

The level is the mean share of the class's n training positives, and trust = min(1, level/0.3)². CLIP's patches were
never trained against text, so it has `PLAIN_FORMULA`, on the summary alone.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.compute.batches import map_rows
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Features
from ddp.methods.task import Learned, Task
from ddp.sections import NamesConfig

TITLE = "Names alone"
NEEDS_TEXT = True
Config = NamesConfig

TEMPLATES = ("this is a photo of {}.", "a photo of a {}.", "{}")
VOCABULARY = Path(__file__).with_name("vocabulary.txt")
SYNONYM = 0.93  # a word of the vocabulary that is closer than this to a class is no rival
COSINE_SCALE = 70
BEST_OF = 64  # one patch in so many counts as showing the class
USUAL_POSITIVES = 30  # with fewer the name counts for more, and with more for less
FEWEST_POSITIVES = 5
SENTENCES = 32  # in a batch


class Formula(NamedTuple):
    """A state holds its own, so that a saved model keeps its scores."""

    power: float  # of each share
    fading: float  # the power with which a name's weight falls as its class has more positives
    trusted_level: float  # a name that scores its own positives lower, such as a pet's, loses its vote


FORMULA = Formula(power=0.5, fading=0.75, trusted_level=0.3)
PLAIN_FORMULA = Formula(power=1, fading=0.5, trusted_level=0.15)  # where patches do not match text


@torch.no_grad()
def embed_names(backbone: Backbone, names: Sequence[str], templates: Sequence[str] = TEMPLATES) -> np.ndarray:
    """t [names, E]: the normalised mean over the templates."""
    texts = [template.format(name.replace("_", " ")) for name in names for template in templates]
    batches = [texts[start : start + SENTENCES] for start in range(0, len(texts), SENTENCES)]
    vectors = torch.cat([backbone.text(*backbone.text.sentences(batch)) for batch in batches])
    return F.normalize(vectors.unflatten(0, (len(names), -1)).mean(1), dim=-1).numpy(force=True)


def embed_vocabulary(backbone: Backbone, most: int | None = None) -> np.ndarray:
    return embed_names(backbone, VOCABULARY.read_text("utf-8").splitlines()[:most], TEMPLATES[:1])


def with_names(earlier: Arrays, backbone: Backbone, names: Sequence[str]) -> Arrays:
    """All that `Shares` needs."""
    vectors = embed_names(backbone, names)
    if earlier:
        return earlier | {"class.vectors": np.concatenate([earlier["class.vectors"], vectors])}
    formula = np.array(FORMULA if backbone.image.head.patches_match_text else PLAIN_FORMULA)
    return {"formula": formula, "vocabulary": embed_vocabulary(backbone), "class.vectors": vectors}


class Shares(nn.Module):
    """n, from 0 to 1: how much of the image goes to each class's name, against the others and the vocabulary."""

    def __init__(self, state: Arrays, with_patches: bool) -> None:
        super().__init__()
        vectors = state["class.vectors"]
        vocabulary = state["vocabulary"]
        self.power = Formula(*state["formula"].tolist()).power
        rivals = vocabulary[(vocabulary @ vectors.T).max(1) < SYNONYM]
        self.classes = len(vectors)
        self.names = nn.Buffer(torch.tensor(COSINE_SCALE * np.concatenate([vectors, rivals]).T).contiguous())
        self.with_patches = with_patches

    def _of(self, tokens: Tensor) -> Tensor:
        return torch.softmax(tokens @ self.names, -1)[..., : self.classes] ** self.power

    def forward(self, features: Features) -> Tensor:
        tokens = features.tokens
        if not self.with_patches:
            return self._of(tokens.summary)
        best = self._of(tokens.patches).topk(max(1, tokens.patches.shape[1] // BEST_OF), 1).values
        return (self._of(tokens.summary) + best.mean(1)) / 2


class Votes(nn.Module):
    """Above 0 where a name scores more than half of what it does on its class's training images."""

    def __init__(self, state: Arrays, with_patches: bool) -> None:
        super().__init__()
        self.shares = Shares(state, with_patches)
        levels = torch.tensor(state["class.levels"])
        positives = torch.tensor(state["class.positives"]).clamp(min=FEWEST_POSITIVES)
        self.middles = nn.Buffer(levels / 2)
        formula = Formula(*state["formula"].tolist())
        trust = ((levels / formula.trusted_level) ** (1 / formula.power)).clamp(1e-3, 1)
        self.weights = nn.Buffer((USUAL_POSITIVES / positives) ** formula.fading * trust)

    def forward(self, features: Features) -> Tensor:
        return self.weights * (self.shares(features) - self.middles)


class Method:
    """Its state has a vector for each class so far, so scoring needs no text tower and knows no later name."""

    def __init__(self, config: NamesConfig, backbone: Backbone) -> None:
        self.backbone = backbone
        self.with_patches = backbone.image.head.patches_match_text

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        state = with_names(earlier, self.backbone, task.classes)

        def append(name: str, rows: np.ndarray) -> None:
            state[name] = np.concatenate([earlier[name], rows]) if earlier else rows

        shares = Shares(state, self.with_patches).to(task.runtime.device)
        found = map_rows(shares, task.images.each()[0], task.rows, [shares.classes], task.runtime, "names")
        present = (task.labels == 1).astype(np.float32)
        append("class.positives", present.sum(0))
        append("class.levels", (found[:, -len(task.classes) :] * present).sum(0) / present.sum(0))
        return Learned(state)

    def scorer(self, state: Arrays, runtime: Runtime) -> Votes:
        return Votes(state, self.with_patches).to(runtime.device)
