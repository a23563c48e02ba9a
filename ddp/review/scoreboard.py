"""Every class's logits over the album. Only what a change or a new photograph touches is computed again."""

import hashlib
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ddp.base.errors import DDPError
from ddp.tagger.library import PackedLibrary
from ddp.tagger.model_file import ModelFile
from ddp.tagger.predictor import Predictor, TaughtLogits
from ddp.tagger.teacher import Teacher

NO_LOGITS = np.zeros(0, np.float32)
LEARNED_BATCH = 32


def _fingerprint(model: ModelFile, arrays: Iterable[np.ndarray | None]) -> bytes:
    digest = hashlib.sha256(f"{model.config.gate} {model.config.names}".encode())
    for array in arrays:
        digest.update(b"" if array is None else array.tobytes())
    return digest.digest()


def _of_taught(model: ModelFile, name: str) -> bytes:
    evidence = model.memory.classes[name]
    detector = [evidence.detector[key] for key in sorted(evidence.detector)]
    return _fingerprint(model, [*detector, evidence.vector, np.array(model.memory.centre)])


def _of_learned(model: ModelFile) -> bytes:
    """Whatever changes the gate's sums changes their count."""
    return _fingerprint(model, [model.bank.arrays.get("vectors"), model.gate.get("images")])


@dataclass(frozen=True)
class _Learned:
    fingerprint: bytes
    predictor: Predictor
    logits: np.ndarray  # [the rows so far, the bank's classes]


class Scoreboard:
    """Taught classes are scored at once, from memory. Learned ones may need other features, and follow by `advance`."""

    def __init__(self, teacher: Teacher) -> None:
        self.teacher = teacher
        self._taught: dict[bytes, np.ndarray] = {}
        self._learned: _Learned | None = None
        self._turn = threading.Lock()

    def logits(self, model: ModelFile, library: PackedLibrary) -> dict[str, np.ndarray]:
        """As `predict` has them before the answers. A learned class's may cover only the first rows."""
        found = dict.fromkeys(model.classes, NO_LOGITS)
        if (learned := self._learned) and learned.fingerprint == _of_learned(model):
            found |= dict(zip(model.bank.classes, learned.logits.T, strict=True))
        with self._turn:
            found |= self._taught_logits(model, library)
        return {name: logits[: len(library)] - model.evidence_of(name).shift for name, logits in found.items()}

    @torch.no_grad()
    def _taught_logits(self, model: ModelFile, library: PackedLibrary) -> dict[str, np.ndarray]:
        fingerprints = {name: _of_taught(model, name) for name in model.memory.taught}
        found = {name: self._taught.get(fingerprint, NO_LOGITS) for name, fingerprint in fingerprints.items()}
        for start in {len(logits) for logits in found.values() if len(logits) < len(library)}:
            names = [name for name, logits in found.items() if len(logits) == start]
            more = library.scores(TaughtLogits(model, names, self.teacher.backbone), start)
            found |= {name: np.concatenate([found[name], own]) for name, own in zip(names, more.T, strict=True)}
        self._taught = {fingerprints[name]: logits for name, logits in found.items()}
        return found

    @torch.no_grad()
    def advance(self, model: ModelFile, library: PackedLibrary) -> bool:
        """Scores the learned classes on a few more rows. False where there is nothing to do."""
        if set(model.bank.classes) <= model.memory.taught.keys():
            return False
        learned = self._learned
        if learned is None or learned.fingerprint != _of_learned(model):
            predictor = Predictor(model, self.teacher.backbone, self.teacher.runtime)
            learned = _Learned(_of_learned(model), predictor, np.zeros((0, len(model.bank.classes)), np.float32))
        rows = slice(len(learned.logits), len(learned.logits) + LEARNED_BATCH)
        files = list(zip(library.images.paths[rows], library.images.digests[rows], strict=True))
        if files:
            logits = np.concatenate([learned.logits, _learned_logits(learned.predictor, files)])
            learned = _Learned(learned.fingerprint, learned.predictor, logits)
        self._learned = learned
        return bool(files)


def _learned_logits(predictor: Predictor, files: list[tuple[Path, str]]) -> np.ndarray:
    """A file that can no longer be read shows nothing."""
    logits = np.full((len(files), len(predictor.model.bank.classes)), -np.inf, np.float32)
    fetched = {}
    for row, (path, digest) in enumerate(files):
        with suppress(DDPError):
            fetched[row] = predictor.extractor.fetcher.fetch(path, digest)
    if fetched:
        features = predictor.extractor.features(list(fetched.values()))
        logits[list(fetched)] = predictor.prompted(features).logits.numpy(force=True)
    return logits
