"""What the page shows, as JSON: what it offers, a page of a grid, and one photograph."""

import copy
import os
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from ddp.base.errors import DDPError, make_printable
from ddp.figures.activation import rescale
from ddp.library.library import Library
from ddp.model.policy import Scores
from ddp.review.asked import Asked
from ddp.review.session import ReviewSession
from ddp.review.state import Json
from ddp.tagger.adoption import FEWEST
from ddp.tagger.suggestion import seems_present

PAGE = 60  # photographs
QUESTIONS = 24
SUGGESTIONS = 48
LISTED_FILES = 1000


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
        self._suggest = lru_cache(1)(lambda library: session.tagger.suggest(library, SUGGESTIONS))
        self._searching = threading.Lock()

    def _shorten(self, text: str) -> str:
        """A path, or a message that starts with one, from the folder on."""
        return make_printable(text.removeprefix(f"{self.session.folder}{os.sep}"))

    def show_suggestions(self) -> Json:
        library = self.session.require_library()
        key_of = dict(zip(library.sample.first_names, library.sample.keys, strict=True))
        found = self._suggest(library).itertuples(index=False)
        return {"offers": [{"name": tag, "count": count, "photo": key_of[path].hex()} for tag, count, path in found]}

    def show_keywords(self) -> Json:
        library = self.session.require_library()
        usable = {tag: rows for tag, rows in self.session.list_keywords(library).items() if len(rows) >= FEWEST}
        offers = [
            {"name": "|".join(tag), "count": len(rows), "photo": library.keys[min(rows)].hex()}
            for tag, rows in usable.items()
        ]
        return {"offers": offers}

    def show_left_out(self) -> Json:
        indexer = self.session.indexer
        texts = [*indexer.problems, *indexer.files.walk.list_skipped()] if indexer else []
        return {"files": list(map(self._shorten, texts[:LISTED_FILES])), "total": len(texts)}

    def _describe_photo(self, library: Library, row: int) -> Json:
        name = self._shorten(library.names[row][0])
        return {"key": library.keys[row].hex(), "name": name, "copies": len(library.names[row])}

    def _show_page(
        self, library: Library, rows: Sequence[int] | np.ndarray, page: int, describe: Callable[[int], Json]
    ) -> Json:
        """A page beyond the last is the last."""
        start = min(page, max(0, len(rows) - 1) // PAGE) * PAGE
        photos = [self._describe_photo(library, row) | describe(row) for row in map(int, rows[start : start + PAGE])]
        return {"photos": photos, "total": len(rows), "page": start // PAGE, "size": PAGE}

    def show_grid(self, asked: Asked) -> Json:
        show = {"all": self._show_all, "search": self._show_search}.get(asked.view, self._show_class)
        return show(asked) | {"gone": [key.hex() for key in asked.shown if key not in self.session.library.row_of]}

    def _show_all(self, asked: Asked) -> Json:
        library = self.session.library
        return self._show_page(library, range(len(library)), asked.page, lambda row: {})

    def _match_anew(self, library: Library, text: str | None, like: tuple[bytes, ...], top: int) -> np.ndarray:
        return self.session.tagger.match(library, text, self.session.select(like), top)[1]

    def _show_search(self, asked: Asked) -> Json:
        library = self.session.require_library()
        with self._searching:
            scores = self._match(library, asked.text, tuple(asked.like), (asked.page // 2 + 1) * 2 * PAGE)
        rows = np.argsort(-scores, kind="stable")
        page = self._show_page(library, rows, asked.page, lambda row: {"score": scores.item(row)})
        return page | {"found": bool(asked.like) or seems_present(scores, library)}

    def _show_class(self, asked: Asked) -> Json:
        """So that the grid holds still, a question that is `shown` stays until it is answered or its check ends."""
        tagger = self.session.tagger
        library = self.session.library
        name = asked.find_class(tagger.state)
        column = tagger.classes.index(name)
        scores = self.session.score(tagger, library)
        logits = scores.logits[:, column]
        shown = [library.row_of[key] for key in asked.shown if key in library.row_of]
        show = partial(self._show_page, library, page=asked.page, describe=partial(_describe_score, scores, column))
        match asked.view:
            case "tagged":
                return show(_sort_best_first(logits, scores.present[:, column]))
            case "answered":
                return show(tagger.list_answered(name, library))
            case "check":
                return show(list(dict.fromkeys(shown + tagger.list_drawn(name, library))))
            case "questions":
                rows = [row for row in shown if not scores.answers[row, column]]
                rows += tagger.find_doubtful(name, library, logits)[:QUESTIONS]
                return show(list(dict.fromkeys(rows))[:QUESTIONS])
        # The photographs that would gain or lose the tag. Those nearest the new threshold come first.
        own_shift = tagger.state.records[name].shift
        shift = own_shift if asked.shift is None else asked.shift
        tagged = self.session.score(copy.copy(tagger).move_threshold(name, shift), library).present[:, column]
        changed = _sort_best_first(logits, tagged != scores.present[:, column])
        return show(changed if shift > own_shift else changed[::-1]) | {"tagged": int(tagged.sum())}

    def show_photo(self, key: bytes) -> Json:
        tagger = self.session.tagger
        library = self.session.library
        if key not in library.row_of:
            raise DDPError("That photograph is not in the folder.")
        row = library.row_of[key]
        scores = self.session.score(tagger, library)
        classes = [
            {"identity": identity, "name": name} | _describe_score(scores, column, row)
            for column, (identity, name) in enumerate(tagger.state.identities.items())
        ]
        return self._describe_photo(library, row) | {"classes": classes}

    def show_map(self, asked: Asked) -> Json:
        """Row by row, from 0 to 1."""
        tagger = self.session.tagger
        weights = tagger.map_class(asked.find_class(tagger.state), self.session.find_file(asked.photo))
        return {"map": rescale(weights).round(3).tolist()}
