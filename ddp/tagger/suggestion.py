"""What a library seems to have: which of the usual tags, and whether anything like the words of a search."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from ddp.fit.teacher import Teacher
from ddp.fit.vocabulary import list_tags, load_vectors
from ddp.library.library import Library
from ddp.library.photos import Photos
from ddp.methods.names.method import COSINE_SCALE, SYNONYM

SHOWN = 0.1  # the share from which a photograph counts for a tag
SURE = 0.2  # which the best one must reach
ONE_IN = 80  # of a library's photographs tell whether it has something
USUAL_MATCH = 0.27  # the mean share that those must reach,
CLEAR_MATCH = 0.7  # unless the best alone reaches this


class Suggestion(NamedTuple):
    tag: str
    photographs: int
    example: str


@torch.no_grad()
def suggest(teacher: Teacher, library: Library) -> list[Suggestion]:
    """The commonest first. The tags compete for each region, so two of them seldom count the same thing."""
    tags = list_tags()
    vectors = F.normalize(torch.tensor(load_vectors(teacher.backbone, "tags", tags)).float())
    general = torch.tensor(teacher.vocabulary.general)
    words = COSINE_SCALE * torch.cat([vectors, general[(general @ vectors.T).amax(1) < SYNONYM]]).T
    with_regions = teacher.backbone.image.head.patches_match_text

    def share(photos: Photos) -> torch.Tensor:
        shares = torch.softmax(photos.project_tokens(words), -1)[..., : len(tags)]
        best = shares[:, 1:].amax(1) if with_regions else shares[:, 0]
        return (shares[:, 0] * best).sqrt()  # so the whole and a region must agree

    shares = torch.from_numpy(library.sample.score(share))
    counts = (shares > SHOWN).sum(0) * len(library) / len(shares)
    best, rows = shares.max(0)
    order = np.lexsort((-best.numpy(), -counts.numpy()))
    paths = library.sample.first_names
    return [Suggestion(tags[own], round(float(counts[own])), paths[rows[own]]) for own in order if best[own] > SURE]


def count_telling(library: Library) -> int:
    """How many of the best shares `seems_present` needs."""
    return min(max(len(library) // ONE_IN, 3), 50)


def seems_present(shares: np.ndarray, library: Library) -> bool:
    best = np.sort(shares)[::-1][: count_telling(library)]
    return bool(best.mean() > USUAL_MATCH or best[0] > CLEAR_MATCH)
