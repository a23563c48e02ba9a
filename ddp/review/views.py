"""What the page shows, as JSON: the state, a page of a grid, and one photograph."""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ddp.base.errors import printable
from ddp.figures.activation import scaled
from ddp.review.sidecar_run import LISTED
from ddp.review.verdicts import Verdicts
from ddp.review.workbench import Workbench
from ddp.tagger.explain import class_maps
from ddp.tagger.finding import doubtful_rows, matches
from ddp.tagger.model_file import ModelFile
from ddp.tagger.predictor import Predictor
from ddp.teaching.evidence import key_of

Json = dict[str, Any]

PAGE = 60  # photographs
QUESTIONS = 24


class Views:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.album = bench.album
        self._last_search: tuple[object, np.ndarray] = None, np.zeros(0)
        self._searching = threading.Lock()

    def state(self) -> Json:
        album = self.album
        document = self.bench.document
        finished = album.finished  # read first, so that the figures below are final if it says so
        version = document.latest()
        verdicts = self.bench.verdicts(version.model)
        return {
            "model": printable(document.path.name),
            "identity": hashlib.sha256(os.fsencode(document.path.resolve())).hexdigest()[:16],
            "folder": printable(album.folder.resolve().name),
            "version": version.name,
            "undo": version.changes[-1].what if version.changes else None,
            "words": bool(version.model.backbone.text),
            "photos": len(album.library),
            "reading": {"done": album.done + len(album.problems), "total": album.total, "finished": finished},
            "unreadable": {"count": len(album.problems), "listed": list(map(printable, album.problems[:LISTED]))},
            "skipped": album.skipped,
            "failure": self.bench.failure,
            "classes": [_about_class(version.model, name, own) for name, own in verdicts.items()],
            "sidecars": self.bench.sidecars and self.bench.sidecars.state(),
        }

    def _page(self, rows: Sequence[int] | np.ndarray, page: int, about: Callable[[int], Json]) -> Json:
        """A page beyond the last is the last."""
        start = min(page, max(0, len(rows) - 1) // PAGE) * PAGE
        photos = [self._about_photo(row) | about(row) for row in map(int, rows[start : start + PAGE])]
        return {"photos": photos, "total": len(rows), "page": start // PAGE, "size": PAGE}

    def _about_photo(self, row: int) -> Json:
        key = key_of(self.album.digests[row]).hex()
        return {"key": key, "name": self.album.name(row), "copies": len(self.album.files[row])}

    def everything(self, page: int) -> Json:
        return self._page(range(len(self.album.library)), page, lambda row: {})

    @torch.no_grad()
    def search(self, text: str | None, like: Sequence[bytes], page: int) -> Json:
        library = self.bench.library()
        query = text, like, len(library)
        with self._searching:
            if self._last_search[0] != query:
                model = self.bench.document.latest().model
                model = self.bench.with_folder(model) if like else model
                examples = self.album.examples(like)
                scores = matches(self.bench.teacher, model.without(model.classes), library, text, examples)
                self._last_search = query, scores
            scores = self._last_search[1]
        return self._page(np.argsort(-scores, kind="stable"), page, lambda row: {"score": float(scores[row])})

    def _class(self, name: str) -> tuple[ModelFile, str, Verdicts]:
        model = self.bench.document.latest().model
        name = model.known(name)
        return model, name, self.bench.verdicts(model)[name]

    def tagged(self, name: str, page: int) -> Json:
        _, _, verdicts = self._class(name)
        return self._page(verdicts.best_first(verdicts.tagged), page, verdicts.about)

    def answered(self, name: str, page: int) -> Json:
        _, _, verdicts = self._class(name)
        return self._page(list(reversed(verdicts.answers)), page, verdicts.about)

    def questions(self, name: str, shown: Sequence[bytes]) -> Json:
        """Those that are `shown` stay until they are answered, so that the grid holds still."""
        model, name, verdicts = self._class(name)
        known = (self.album.row_of[key] for key in shown if key in self.album.row_of)
        standing = [row for row in known if row not in verdicts.answers]
        fresh = doubtful_rows(self.bench.teacher, model, name, self.album.library, verdicts.logits, QUESTIONS)
        return self._page(list(dict.fromkeys(standing + fresh))[:QUESTIONS], 0, verdicts.about)

    def threshold(self, name: str, shift: float, page: int) -> Json:
        """The photographs that would gain or lose the tag. Those nearest the new threshold come first."""
        model, name, verdicts = self._class(name)
        step = shift - model.evidence_of(name).shift
        tagged = verdicts.tagged_above(step)
        rows = verdicts.best_first(tagged != verdicts.tagged)
        return self._page(rows if step > 0 else rows[::-1], page, verdicts.about) | {"tagged": int(tagged.sum())}

    def photo(self, key: bytes) -> Json:
        row = self.album.row(key)
        verdicts = self.bench.verdicts(self.bench.document.latest().model)
        return self._about_photo(row) | {"classes": [{"name": name} | own.about(row) for name, own in verdicts.items()]}

    def where(self, key: bytes, name: str) -> Json:
        """The class's map, row by row, from 0 to 1."""
        model = self.bench.document.latest().model
        name = model.known(name)
        teacher = self.bench.teacher
        predictor = Predictor(model, teacher.backbone, teacher.runtime)
        weights = class_maps(predictor, self.album.file(self.album.row(key)))[name]
        return {"map": scaled(weights).round(3).tolist()}


def _about_class(model: ModelFile, name: str, verdicts: Verdicts) -> Json:
    evidence = model.evidence_of(name)
    return {
        "name": name,
        "scored": len(verdicts.logits),
        "tagged": int(verdicts.tagged.sum()),
        "answered": len(verdicts.answers),
        "evidence": model.describe_class(name),
        "lacking": evidence.lacking,
        "shift": evidence.shift,
    }
