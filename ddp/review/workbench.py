"""One model and one folder: the work that goes on in the background, and the changes that the page can make."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ddp.base.errors import BusyError, DDPError
from ddp.data.dataset import clean_name
from ddp.review.album import Album
from ddp.review.device import Device
from ddp.review.document import Change, Document
from ddp.review.scoreboard import Scoreboard
from ddp.review.sidecar_run import SidecarRun
from ddp.review.verdicts import Verdicts
from ddp.tagger.library import PackedLibrary
from ddp.tagger.model_file import ModelFile
from ddp.tagger.teacher import Teacher, with_general_background
from ddp.tagger.teaching import renamed, taught

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.2


class Workbench:
    def __init__(self, document: Document, teacher: Teacher, folder: Path, exclude: Sequence[str] = ()) -> None:
        self.document = document
        self.teacher = teacher
        self.device = Device(teacher.runtime.device.type)
        self.album = Album(folder, teacher.extractor, exclude)
        self.scoreboard = Scoreboard(teacher)
        self.sidecars: SidecarRun | None = None
        self.failure: str | None = None  # of the work in the background
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._starting = threading.Lock()
        self._joining = threading.Lock()
        self._joined: tuple[ModelFile, ModelFile] | None = None

    def start(self) -> None:
        self._in_background(self._read_folder)
        self._in_background(self._score_learned)

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _in_background(self, work: Callable[[], None]) -> None:
        def reported() -> None:
            try:
                work()
            except Exception as error:  # the page must not wait for a thread that has died
                self.failure = str(error)
                log.error("error: %s", error, exc_info=not isinstance(error, DDPError | OSError))

        self._threads.append(threading.Thread(target=reported, daemon=True))
        self._threads[-1].start()

    def _read_folder(self) -> None:
        model = self.document.latest().model
        with self.device.turn():
            vocabulary = self.teacher.vocabulary(model) if self.teacher.backbone.spec.text else None
        self.album.fill(vocabulary, self._stop, self.device)
        if self.album.library and not self._stop.is_set():  # so that the first answer need not wait for this
            self.teacher.background(self.with_folder(self.document.latest().model))

    def _score_learned(self) -> None:
        advance = self.device.turn()(self.scoreboard.advance)
        while not self._stop.wait(IDLE_SECONDS):
            with suppress(DDPError):  # the page says what is wrong with the model file
                while advance(self.document.latest().model, self.album.library):
                    if self._stop.is_set():
                        break

    def library(self) -> PackedLibrary:
        if library := self.album.library:
            return library
        if self.album.finished:
            raise DDPError("The folder has no photograph that can be read.")
        raise BusyError("No photograph has been read yet.")

    def with_folder(self, model: ModelFile) -> ModelFile:
        """With the folder in its background. That takes seconds at first, and is saved only with the next teaching."""
        with self._joining:
            start = self._joined[1] if self._joined and self._joined[0] is model else with_general_background(model)
            self._joined = model, self.teacher.with_library(start, self.library())
            return self._joined[1]

    def verdicts(self, model: ModelFile) -> dict[str, Verdicts]:
        logits = self.scoreboard.logits(model, self.album.library)
        rows = self.album.find_rows(model.memory)
        return {name: Verdicts.of(model, name, own, rows) for name, own in logits.items()}

    def make(self, name: str, text: str | None, like: Sequence[bytes]) -> None:
        def made(model: ModelFile) -> ModelFile:
            if clean_name(name) in model.classes:
                raise DDPError(f"There is a class {name!r} already. Open it to improve it, or choose another name.")
            return taught(
                self.teacher, self.with_folder(model), name, text, self.album.examples(like), {}, self.library()
            )

        self.document.change(Change(f"making {name}", made))

    def answer(self, name: str, answers: Mapping[bytes, bool | None]) -> None:
        """None takes an answer back. Without any, the class is fitted to the folder as it is now."""
        self.document.change(self._answering(name, answers))

    def _answering(self, name: str, answers: Mapping[bytes, bool | None]) -> Change:
        yes = self.album.examples(key for key, answer in answers.items() if answer is True)
        no = self.album.examples(key for key, answer in answers.items() if answer is False)
        cleared = {self.album.row_of.get(key) for key, answer in answers.items() if answer is None}

        def answered(model: ModelFile) -> ModelFile:
            known = model.known(name)
            withdrawn = {key for key, rows in self.album.find_rows(model.memory).items() if cleared.intersection(rows)}
            model = self.with_folder(model).with_evidence(known, model.evidence_of(known).without_answers(withdrawn))
            return taught(self.teacher, model, known, None, yes, no, self.library())

        earlier = dict(list(answers.items())[:-1])
        what = f"an answer for {name}" if answers else f"a new look for {name}"
        return Change(what, answered, partial(self._answering, name, earlier) if earlier else None)

    def move_threshold(self, name: str, shift: float) -> None:
        what = f"moving the threshold of {name}"
        self.document.change(Change(what, lambda model: model.shifted(model.known(name), shift)))

    def rename(self, old: str, new: str) -> None:
        def rename(model: ModelFile) -> ModelFile:
            return renamed(lambda: self.teacher, model, old, new, self.album.library or None)

        self.document.change(Change(f"renaming {old}", rename))

    def remove(self, name: str) -> None:
        self.document.change(Change(f"removing {name}", lambda model: model.without([model.known(name)])))

    def preview_sidecars(self) -> None:
        model = self.document.latest().model
        verdicts = self.verdicts(model)
        rows = min((len(own.logits) for own in verdicts.values()), default=len(self.album.library))
        tagged = {name: own.tagged for name, own in verdicts.items()}
        with self._starting:
            self._run(SidecarRun(self.album, model.scope(self.document.path), tagged, rows, dry_run=True))

    def write_sidecars(self) -> None:
        """Exactly the tags of the preview, unless they no longer hold."""
        model = self.document.latest().model
        verdicts = self.verdicts(model)
        with self._starting:
            seen = self.sidecars
            if seen is None or not seen.previews({name: own.tagged for name, own in verdicts.items()}):
                raise DDPError("The tags have changed since the preview. Look at it again.")
            self._run(SidecarRun(self.album, model.scope(self.document.path), seen.tagged, seen.rows, dry_run=False))

    def _run(self, run: SidecarRun) -> None:
        if self.sidecars and not self.sidecars.finished:
            raise BusyError("The last pass over the sidecars is still running.")
        self.sidecars = run
        self._in_background(lambda: run.run(self._stop))
