"""Words as vectors of a backbone's text tower."""

import hashlib

import numpy as np

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.features.store import Shelf, notes_folder
from ddp.methods.names.method import VOCABULARY, embedded, embedded_vocabulary

MAX_WORDS = 300  # characters


def check_words(words: str) -> None:
    if not 0 < len(words.strip()) <= MAX_WORDS:
        raise DDPError(f"The words to look for must have from 1 to {MAX_WORDS} characters.")


def words_vector(backbone: Backbone, words: str) -> np.ndarray:
    check_words(words)
    return embedded(backbone, [words])[0]


def vocabulary_vectors(backbone: Backbone) -> np.ndarray:
    """They take seconds, so they are kept. One word is embedded anew, to tell that the tower is still the same."""
    text = VOCABULARY.read_text("utf-8")
    first = embedded_vocabulary(backbone, most=1)[0]
    shelf = Shelf(notes_folder(), (len(text.splitlines()), len(first)), "<f4")
    digest = hashlib.sha256(f"{backbone.spec.fingerprint} {backbone.dtype} {text}".encode()).hexdigest()
    vectors = shelf.get(digest)
    if vectors is None or vectors[0] @ first < 0.999:
        vectors = embedded_vocabulary(backbone)
        shelf.put(digest, vectors)
    return vectors
