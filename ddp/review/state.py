"""Where things stand, as JSON: the folder, each class, and what can be undone. The page asks for it every second."""

import hashlib
import math
import os
from typing import Any, NamedTuple

import numpy as np

from ddp.base.errors import make_printable
from ddp.library.library import Library
from ddp.model.policy import Scores
from ddp.model.record import ClassRecord
from ddp.review.session import ReviewSession
from ddp.review.store import Change
from ddp.sidecars.fields import spell_tag
from ddp.tagger.tagger import Tagger

Json = dict[str, Any]


class Judged(NamedTuple):
    record: ClassRecord
    library: Library
    standing: Json


def _describe_last(changes: tuple[Change, ...]) -> Json | None:
    return {"what": changes[-1].what, "tab": changes[-1].tab, "photo": changes[-1].photo.hex()} if changes else None


class State:
    def __init__(self, session: ReviewSession) -> None:
        self.session = session
        self._judged: dict[str, Judged] = {}  # under each class's identity

    def _judge(self, tagger: Tagger, library: Library, scores: Scores, identity: str) -> Judged:
        """Anew only if the class or the folder has changed."""
        name = tagger.state.identities[identity]
        record = tagger.state.records[name]
        if (kept := self._judged.get(identity)) and kept.record is record and kept.library is library:
            return kept
        quality, step = tagger.judge(name, scores)
        figures = {key: None if math.isnan(value) else value for key, value in quality._asdict().items()}
        return Judged(record, library, figures | {"next": step, "drawn": len(tagger.list_drawn(name, library))})

    def _describe_classes(self, tagger: Tagger, library: Library, is_read: bool) -> list[Json]:
        """A class is judged only on the whole folder. While that is being read, its last standing is shown."""
        scores = self.session.score(tagger, library)
        judged = {identity: own for identity, own in self._judged.items() if identity in tagger.state.identities}
        classes = []
        for column, (identity, name) in enumerate(tagger.state.identities.items()):
            record = tagger.state.records[name]
            scored = int((~np.isnan(scores.logits[:, column])).sum())
            if is_read and scored == len(library) > 0:
                judged[identity] = self._judge(tagger, library, scores, identity)
            classes.append(
                {
                    "identity": identity,
                    "name": name,
                    "keyword": spell_tag(record.tag or name),
                    "scored": scored,
                    "tagged": int(scores.present[:, column].sum()),
                    "answered": int(np.count_nonzero(scores.answers[:, column])),
                    "evidence": tagger.describe(name),
                    "lacking": is_read and bool((scores.logits[:, column] < 0).all()),
                    "shift": record.shift,
                    "standing": judged[identity].standing if identity in judged else None,
                }
            )
        self._judged = judged
        return classes

    def show(self) -> Json:
        session = self.session
        is_read = session.is_read  # first, so that the figures below are final if it says so
        readings = session.readings
        indexer = session.indexer
        library = session.library
        version = session.store.read_latest()
        done, total = (indexer.done + len(library.problems), len(indexer.stamps)) if indexer else (0, None)
        return {
            "model": make_printable(session.store.path.name),
            "identity": hashlib.sha256(os.fsencode(session.store.path.resolve())).hexdigest()[:16],
            "folder": make_printable(session.folder.resolve().name),
            "version": version.name,
            "undo": _describe_last(version.changes),
            "redo": _describe_last(version.undone),
            "written": version.is_written,
            "words": bool(version.tagger.state.backbone.text),
            "detail": version.tagger.config.backbone.tiles,
            "photos": len(library),
            "reading": {"done": done, "total": total, "finished": is_read},
            "readings": readings,
            "unreadable": len(library.problems),
            "skipped": len(indexer.files.walk.list_passed()) if indexer else 0,
            "failure": session.failure,
            "classes": self._describe_classes(version.tagger, library, is_read),
            "sidecars": session.sidecars and session.sidecars.describe(),
        }
