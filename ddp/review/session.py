"""One model and one folder: the work that goes on in the background, and the changes that the page can make."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ddp.base.errors import BusyError, DDPError
from ddp.data.dataset import clean_name
from ddp.library.indexer import Indexer
from ddp.library.library import Library
from ddp.model.policy import Scores
from ddp.review.sidecar_run import SidecarRun
from ddp.review.store import Change, ModelStore
from ddp.tagger.tagger import Tagger

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.2
ONE_THREAD_DEVICES = ("mps",)  # torch serves only one thread at a time on Apple's GPUs


class ReviewSession:
    def __init__(self, store: ModelStore, folder: Path, exclude: Sequence[str] = ()) -> None:
        self.store = store
        self.folder = folder
        self.exclude = exclude
        self.indexer: Indexer | None = None  # once the folder has been listed
        self.is_read = False
        self.sidecars: SidecarRun | None = None
        self.failure: str | None = None  # of the work in the background
        self._nothing = Library(self.tagger.extractor)
        self._device = threading.RLock() if self.tagger.runtime.device.type in ONE_THREAD_DEVICES else None
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._turn = threading.RLock()

    @property
    def tagger(self) -> Tagger:
        return self.store.read_latest().tagger

    @property
    def library(self) -> Library:
        """As far as it has been read."""
        return self.indexer.library if self.indexer else self._nothing

    @contextmanager
    def using_device(self) -> Iterator[None]:
        with self._device or nullcontext():
            yield
        if self._device:
            time.sleep(0.001)  # or a busy thread would take the lock again before a waiting one wakes

    def start(self) -> None:
        self._run_in_background(self._read_folder)
        self._run_in_background(self._score_more)

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _run_in_background(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # the page must not wait for a thread that has died
                self.failure = str(error)
                log.error("error: %s", error, exc_info=not isinstance(error, DDPError | OSError))

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def _repeat(self, step: Callable[[], object]) -> None:
        while not self._stop.is_set() and self.using_device()(step)():
            pass

    def _read_folder(self) -> None:
        try:
            with self.using_device():
                self.indexer, steps = self.tagger.load_library(self.folder, self.exclude)
            with closing(steps):
                self._repeat(lambda: next(steps, 0))
        finally:
            self.is_read = True
        if self.library and not self._stop.is_set():
            self.tagger.prepare_library(self.library)

    def _score_more(self) -> None:
        while not self._stop.wait(IDLE_SECONDS):
            with suppress(DDPError):  # the page says what is wrong with the model file
                self._repeat(lambda: self.tagger.score_more(self.library))

    def score(self, tagger: Tagger, library: Library) -> Scores:
        with self._turn:  # so that a second request finds the first one's work done
            return tagger.score(library)

    def require_library(self) -> Library:
        if library := self.library:
            return library
        if self.is_read:
            raise DDPError("The folder has no photograph that can be read.")
        raise BusyError("No photograph has been read yet.")

    def find_row(self, key: bytes) -> int:
        is_read = self.is_read
        if key in self.library.row_of:
            return self.library.row_of[key]
        if is_read:
            raise DDPError("That photograph is not in the folder.")
        raise BusyError("That photograph has not been read yet.")

    def find_file(self, key: bytes) -> Path:
        """One that still holds the photograph."""
        row = self.find_row(key)
        if files := self.library.find_unchanged_files(row):
            return files[0]
        name = self.library.paths[row].name
        raise DDPError(f"{name} has changed or moved since the folder was read. Start `ddp review` again.")

    def select(self, keys: Iterable[bytes]) -> Library:
        rows = list(map(self.find_row, keys))
        return self.library.select(rows)

    def make(self, name: str, text: str | None, like: Sequence[bytes]) -> None:
        def make(tagger: Tagger) -> Tagger:
            if clean_name(name) in tagger.classes:
                raise DDPError(f"There is a class {name!r} already. Open it to improve it, or choose another name.")
            return tagger.teach(name, text, self.select(like), (), self.require_library())

        self.store.change(Change(f"making {name}", make))

    def plan_answers(self, name: str, answers: Mapping[bytes, bool | None]) -> Change:
        """None takes an answer back. Without any, the class is fitted to the folder as it is now."""
        yes, no, withdrawn = (self.select(key for key in answers if answers[key] is own) for own in (True, False, None))
        earlier = dict(list(answers.items())[:-1])
        return Change(
            f"an answer for {name}" if answers else f"a new look for {name}",
            lambda tagger: tagger.withdraw(name, withdrawn).teach(name, None, yes, no, self.require_library()),
            partial(self.plan_answers, name, earlier) if earlier else None,
        )

    def run_sidecars(self, dry_run: bool) -> None:
        """It writes exactly the tags of the preview, unless they no longer hold."""
        tagger = self.tagger
        library = self.library
        scope = tagger.state.make_scope(self.store.path)
        with self._turn:
            scores = tagger.score(library)
            scored = int((~np.isnan(scores.logits)).all(1).cumprod().sum())
            tags = [own for _, own in scores.tags(tagger.classes)][:scored]
            last = self.sidecars
            if not dry_run:
                is_preview = last is not None and last.writer.dry_run and last.writer.scope == scope
                if not (last and is_preview and last.tags == tags[: len(last.tags)]):
                    raise DDPError("The tags have changed since the preview. Look at it again.")
                tags = last.tags
            if last and not last.finished:
                raise BusyError("The last pass over the sidecars is still running.")
            self.sidecars = SidecarRun(library, scope, tags, dry_run)
            self._run_in_background(partial(self.sidecars.run, self._stop))
