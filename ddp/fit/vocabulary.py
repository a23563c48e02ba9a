"""The words that compete with a name: the general ones, some given names, and thousands of WordNet's nouns."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ddp.backbone.spec import BackboneSpec
from ddp.backbone.towers import Backbone
from ddp.base.arrays import read_arrays
from ddp.features.store import FeatureCache, locate_notes
from ddp.methods.names.method import SYNONYM, TEMPLATES, VOCABULARY, embed_names

FOLDER = Path(__file__).with_name("vocabularies")
SAME_WORD = 0.95  # the cosine above which a general word is one of the nouns


@cache
def read_nouns() -> dict[str, set[str]]:
    """Each with its broader words. The given names come first, and they alone have capitals."""
    lines = (line.split("\t") for line in (FOLDER / "nouns.txt").read_text("utf-8").splitlines())
    return {word: set(broader) for word, *broader in lines}


def list_general_words() -> list[str]:
    return VOCABULARY.read_text("utf-8").splitlines()


def list_tags() -> list[str]:
    """Those that `suggest` may offer."""
    return (FOLDER / "tags.txt").read_text("utf-8").splitlines()


def locate_vectors(spec: BackboneSpec, kind: str) -> Path:
    return FOLDER / f"{spec.fingerprint[:16]}-{kind}.safetensors"


def load_vectors(backbone: Backbone, kind: str, words: list[str]) -> np.ndarray:
    """Those of this kind that ship or, for a backbone without any, those of `words`, which are then kept.

    One word is embedded anew, to tell that the text tower is still the same.
    """
    first = embed_names(backbone, words[:1], TEMPLATES[:1])[0]
    kept = FeatureCache(locate_notes(), (len(words), len(first)), "<f4")
    digest = hashlib.sha256(f"{backbone.spec.fingerprint} {backbone.dtype} {words}".encode()).hexdigest()
    file = locate_vectors(backbone.spec, kind)
    for vectors in (read_arrays(file)[0]["vectors"] if file.is_file() else None, kept.get(digest)):
        if vectors is not None and vectors[0] @ first > 0.995 * np.linalg.norm(vectors[0]):
            return vectors
    vectors = embed_names(backbone, words, TEMPLATES[:1])
    kept.put(digest, vectors)
    return vectors


def load_vocabulary(backbone: Backbone) -> "Vocabulary":
    """All the nouns would take many minutes, so a backbone whose vectors do not ship gets only the given names."""
    return Vocabulary(load_vectors(backbone, "nouns", [*list_general_words(), *filter(str.istitle, read_nouns())]))


class Vocabulary:
    def __init__(self, vectors: np.ndarray) -> None:
        """From those of the general words, and then of the first nouns or of all."""
        general, self.nouns = F.normalize(torch.tensor(vectors).float()).tensor_split([len(list_general_words())])
        self.general = general.numpy()
        self.words = list(read_nouns())[: len(self.nouns)]
        self._centre = self.nouns.mean(0)  # without which the vaguest words would be near to everything
        self._centred = F.normalize(self.nouns - self._centre)

    def find_rivals(self, vector: Tensor, general: Tensor) -> tuple[Tensor, Tensor]:
        """The nouns that are no kin of these words, the nearest first, and whether each general word is none."""
        nearest = (self._centred @ (vector - self._centre)).argsort(descending=True, stable=True)
        own = self.words[nearest[0]]
        broader = read_nouns()
        is_kin = torch.tensor([word == own or word in broader[own] or own in broader[word] for word in self.words])
        is_rival = ~is_kin & (self.nouns @ vector < SYNONYM)
        is_general_kin = (general @ self.nouns[is_kin].T > SAME_WORD).any(1) | (general @ vector >= SYNONYM)
        return self.nouns[nearest[is_rival[nearest]]], ~is_general_kin
