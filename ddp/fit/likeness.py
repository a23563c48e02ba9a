"""How alike photographs are in the eyes of one class: as wholes, and in the regions that look most like the class."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.fit.background import Background
from ddp.fit.constants import Constants
from ddp.library.photos import Photos

ROUNDS = 3  # in which the class's region is refined
TINY = 1e-6


class Likeness:
    """A photograph's embedding is its descriptor and its pooled region, both centred.

    The likeness of two is a·whiten(b), so any weighted sum of likenesses is linear in the embedding.
    """

    def __init__(
        self, background: Background, members: Photos, weights: Tensor, start: Tensor, constants: Constants
    ) -> None:
        """`start` weighs each member's regions, for a first guess at where the class is."""
        self.background = background
        self.constants = constants
        apart = ~background.find_alike(members)
        self.weights = weights / (~apart * weights.clamp(max=1)).sum(1).clamp(min=1)  # near-duplicates count as one
        self.others = apart * self.weights + (weights - 1).clamp(min=0).diag()  # [N, N]: without each and its like
        shares = F.normalize(self.weights, 1, 0)

        regions = members.regions - background.mean_region
        pooling = start
        for _ in range(ROUNDS):
            parts = (pooling[:, None] @ regions)[:, 0] @ background.for_regions
            # A member's region is found by the others alone, or each would settle on what is peculiar to it.
            responses = (regions @ (F.normalize(self.others + TINY * self.weights, 1) @ parts)[..., None])[..., 0]
            scale = constants.sharpness / (shares @ responses.amax(1)).clamp(min=TINY)
            pooling = torch.softmax(scale * responses, 1)
        self.u = scale * shares @ parts
        self.members = self._embed(members, scale * responses)

    def _embed(self, photos: Photos, responses: Tensor) -> Tensor:
        pooled = photos.pool(torch.softmax(responses, 1)) - self.background.mean_region
        return torch.cat([photos.descriptors - self.background.mean_descriptor, pooled], 1)

    def embed(self, photos: Photos) -> Tensor:
        return self._embed(photos, photos.project(self.u[:, None])[..., 0])

    def _split(self, embeddings: Tensor) -> tuple[Tensor, ...]:
        return embeddings.tensor_split([len(self.background.mean_descriptor)], -1)

    def whiten(self, embeddings: Tensor) -> Tensor:
        whole, region = self._split(embeddings)
        weight = self.constants.region_weight
        parts = whole @ self.background.for_descriptors, region @ self.background.for_regions
        return torch.cat([(1 - weight) * parts[0], weight * parts[1]], -1)

    def score_members(self) -> tuple[Tensor, Tensor]:
        """A direction along which a typical member scores 1, and each member's score by the others alone."""
        whitened = self.whiten(self.members)
        # Only a mean of photographs is compared with itself. Each one's likeness to itself, about 1, is taken out.
        pairs = whitened @ self.members.T - (1 / self.weights.clamp(min=1)).diag()
        likeness = (pairs * F.normalize(self.others, 1)).sum(1)
        known = self.weights * self.others.any(1)
        usual = self.constants.usual_likeness
        if not known.any():  # a background that has a lone example in it makes that less like everything, even itself
            usual *= float((whitened * self.members).sum(1).mean().nan_to_num(1).clamp(TINY, 1)) ** 0.5
        level = ((known @ likeness + usual) / (known.sum() + 1)).clamp(min=usual / 10)
        return F.normalize(self.weights, 1, 0) @ whitened / level, torch.where(known > 0, likeness / level, 1)

    def make_detector(self, direction: Tensor, bias: Tensor | float = 0) -> dict[str, Tensor]:
        """One that gives direction·embedding + bias."""
        w, v = self._split(direction.clone())
        w[-1] += bias - w @ self.background.mean_descriptor  # a descriptor ends in a 1
        return {"w": w, "u": self.u, "v": v, "offset": v @ self.background.mean_region}
