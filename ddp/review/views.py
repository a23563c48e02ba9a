"""What the page shows, as JSON: the state, a page of a grid, and one photograph."""

import copy
import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ddp.base.errors import make_printable
from ddp.figures.activation import rescale
from ddp.library.library import Library
from ddp.model.policy import Scores
from ddp.review.session import ReviewSession
from ddp.review.sidecar_run import LISTED

Json = dict[str, Any]

PAGE = 60  # photographs
QUESTIONS = 24


def _describe_score(scores: Scores, column: int, row: int) -> Json:
    if np.isnan(scores.logits[row, column]):
        return {}
    answer = {1: True, -1: False}.get(scores.answers.item(row, column))
    return {"score": scores.scores.item(row, column), "tagged": scores.present.item(row, column), "answer": answer}


def _sort_best_first(logits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(-logits[rows], kind="stable")]


class Views:
    def __init__(self, session: ReviewSession) -> None:
        self.session = session
        self._match = lru_cache(1)(self._match_anew)
        self._searching = threading.Lock()

    def show_state(self) -> Json:
        session = self.session
        is_read = session.is_read  # first, so that the figures below are final if it says so
        indexer = session.indexer
        library = session.library
        problems = library.problems
        version = session.store.read_latest()
        tagger = version.tagger
        scores = session.score(tagger, library)
        classes = [
            {
                "name": name,
                "scored": int((~np.isnan(scores.logits[:, column])).sum()),
                "tagged": int(scores.present[:, column].sum()),
                "answered": int(np.count_nonzero(scores.answers[:, column])),
                "evidence": tagger.describe(name),
                "lacking": is_read and bool((scores.logits[:, column] < 0).all()),
                "shift": record.shift,
            }
            for column, (name, record) in enumerate(tagger.state.records.items())
        ]
        done, total = (indexer.done + len(problems), len(indexer.paths)) if indexer else (0, None)
        return {
            "model": make_printable(session.store.path.name),
            "identity": hashlib.sha256(os.fsencode(session.store.path.resolve())).hexdigest()[:16],
            "folder": make_printable(session.folder.resolve().name),
            "version": version.name,
            "undo": version.changes[-1].what if version.changes else None,
            "words": bool(tagger.state.backbone.text),
            "photos": len(library),
            "reading": {"done": done, "total": total, "finished": is_read},
            "unreadable": {"count": len(problems), "listed": list(map(make_printable, problems[:LISTED]))},
            "skipped": indexer.skipped if indexer else "",
            "failure": session.failure,
            "classes": classes,
            "sidecars": session.sidecars and session.sidecars.describe(),
        }

    def _describe_photo(self, row: int) -> Json:
        library = self.session.library
        name = make_printable(str(library.paths[row].relative_to(self.session.folder)))
        return {"key": library.keys[row].hex(), "name": name, "copies": len(library.files[row])}

    def _show_page(self, rows: Sequence[int] | np.ndarray, page: int, describe: Callable[[int], Json]) -> Json:
        """A page beyond the last is the last."""
        start = min(page, max(0, len(rows) - 1) // PAGE) * PAGE
        photos = [self._describe_photo(row) | describe(row) for row in map(int, rows[start : start + PAGE])]
        return {"photos": photos, "total": len(rows), "page": start // PAGE, "size": PAGE}

    def show_all(self, page: int) -> Json:
        return self._show_page(range(len(self.session.library)), page, lambda row: {})

    def _match_anew(self, library: Library, text: str | None, like: tuple[bytes, ...]) -> np.ndarray:
        return self.session.tagger.match(library, text, self.session.select(like), len(library))[1]

    def show_search(self, text: str | None, like: Sequence[bytes], page: int) -> Json:
        with self._searching:
            scores = self._match(self.session.require_library(), text, tuple(like))
        return self._show_page(np.argsort(-scores, kind="stable"), page, lambda row: {"score": scores.item(row)})

    def show_class(self, view: str, name: str, page: int, shown: Sequence[bytes], shift: float) -> Json:
        tagger = self.session.tagger
        library = self.session.library
        name = tagger.state.find_class(name)
        column = tagger.classes.index(name)
        scores = self.session.score(tagger, library)
        logits = scores.logits[:, column]
        describe = partial(_describe_score, scores, column)
        if view == "tagged":
            return self._show_page(_sort_best_first(logits, scores.present[:, column]), page, describe)
        if view == "answered":
            return self._show_page(tagger.list_answered(name, library), page, describe)
        if view == "questions":  # those that are `shown` stay until they are answered, so that the grid holds still
            known = (library.row_of[key] for key in shown if key in library.row_of)
            rows = [row for row in known if not scores.answers[row, column]]
            rows += tagger.find_doubtful(name, library, logits)[:QUESTIONS]
            return self._show_page(list(dict.fromkeys(rows))[:QUESTIONS], 0, describe)
        # The photographs that would gain or lose the tag. Those nearest the new threshold come first.
        tagged = self.session.score(copy.copy(tagger).move_threshold(name, shift), library).present[:, column]
        changed = _sort_best_first(logits, tagged != scores.present[:, column])
        is_raised = shift > tagger.state.records[name].shift
        return self._show_page(changed if is_raised else changed[::-1], page, describe) | {"tagged": int(tagged.sum())}

    def show_photo(self, key: bytes) -> Json:
        row = self.session.find_row(key)
        scores = self.session.score(self.session.tagger, self.session.library)
        classes = [{"name": name} | _describe_score(scores, column, row) for column, name in enumerate(scores.classes)]
        return self._describe_photo(row) | {"classes": classes}

    def show_map(self, key: bytes, name: str) -> Json:
        """Row by row, from 0 to 1."""
        return {"map": rescale(self.session.tagger.map_class(name, self.session.find_file(key))).round(3).tolist()}
