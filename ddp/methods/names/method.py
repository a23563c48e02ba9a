"""Names that compete for each token of an image. docs/gate.md has the formulas."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.compute.runtime import Runtime
from ddp.features.encoder import Features
from ddp.methods.names.config import NamesConfig
from ddp.methods.task import Learned, Task

TITLE = "Names alone"
NEEDS_TEXT = True
Config = NamesConfig

TEMPLATES = ("this is a photo of {}.", "a photo of a {}.", "{}")
VOCABULARY = Path(__file__).with_name("vocabulary.txt")
SYNONYM = 0.93  # a word of the vocabulary that is closer than this to a class is no rival
SHARPNESS = 100
THRESHOLD = 0.5
SENTENCES = 32  # in a batch


@torch.no_grad()
def embedded(backbone: Backbone, names: Sequence[str], templates: Sequence[str] = TEMPLATES) -> np.ndarray:
    """t [names, E]: the normalised mean over the templates."""
    texts = [template.format(name.replace("_", " ")) for name in names for template in templates]
    batches = [texts[start : start + SENTENCES] for start in range(0, len(texts), SENTENCES)]
    vectors = torch.cat([backbone.text(*backbone.text.sentences(batch)) for batch in batches])
    return F.normalize(vectors.unflatten(0, (len(names), -1)).mean(1), dim=-1).numpy(force=True)


class NameScores(nn.Module):
    def __init__(self, state: Arrays, with_patches: bool) -> None:
        super().__init__()
        classes = torch.tensor(state["class.vectors"])
        vocabulary = torch.tensor(state["vocabulary"])
        rivals = vocabulary[(vocabulary @ classes.T).amax(1) < SYNONYM]
        self.classes = len(classes)
        self.names = nn.Buffer(SHARPNESS * torch.cat([classes, rivals]).T.contiguous())
        self.with_patches = with_patches

    def _shares(self, tokens: Tensor) -> Tensor:
        return torch.softmax(tokens @ self.names, -1)[..., : self.classes]

    def forward(self, features: Features) -> Tensor:
        score = self._shares(features.tokens.summary)
        if self.with_patches:
            score = (score + self._shares(features.tokens.patches).amax(1)) / 2
        return score - THRESHOLD


class Method:
    """Its state has a vector for each class so far, so scoring needs no text tower and knows no later name."""

    def __init__(self, config: NamesConfig, backbone: Backbone) -> None:
        self.backbone = backbone

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        vectors = embedded(self.backbone, task.classes)
        if earlier:
            return Learned(earlier | {"class.vectors": np.concatenate([earlier["class.vectors"], vectors])})
        vocabulary = embedded(self.backbone, VOCABULARY.read_text("utf-8").splitlines(), TEMPLATES[:1])
        return Learned({"class.vectors": vectors, "vocabulary": vocabulary})

    def scorer(self, state: Arrays, runtime: Runtime) -> NameScores:
        return NameScores(state, self.backbone.image.head.patches_match_text).to(runtime.device)
