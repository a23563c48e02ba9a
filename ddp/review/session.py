"""One model and one folder: the work that goes on in the background, and the photographs as far as they are read."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from pathlib import Path

from ddp.base.errors import BusyError, DDPError
from ddp.library.files import FilesAhead
from ddp.library.indexer import Indexer
from ddp.library.library import Library
from ddp.model.policy import Scores
from ddp.review.sidecar_run import Choice, SidecarRun
from ddp.review.store import ModelStore
from ddp.tagger.tagger import Tagger

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.2
FOLLOW_SECONDS = 2  # between two looks at the folder,
FOLLOW_SHARE = 0.05  # or longer, so that they take at most this share of the time
ONE_THREAD_DEVICES = ("mps",)  # torch serves only one thread at a time on Apple's GPUs


class ReviewSession:
    def __init__(
        self, store: ModelStore, folder: Path, exclude: Sequence[str] = (), ahead: FilesAhead | None = None
    ) -> None:
        self.store = store
        self.folder = folder
        self.exclude = exclude
        self._ahead = ahead  # the folder's first listing
        self.indexer: Indexer | None = None  # once the folder has been listed
        self.is_read = False
        self.readings = 0  # one at the start, and one more whenever the folder has changed
        self.sidecars: SidecarRun | None = None
        self.failure: str | None = None  # of the work in the background
        self._reader = self.tagger  # which reads the folder, whatever becomes of the model file
        self._nothing = Library(self._reader.extractor)
        self.list_keywords = lru_cache(1)(self._reader.list_keywords)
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
        self._run_in_background(self._follow_folder)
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

    def _follow_folder(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                folder, self._ahead = self._ahead or self.folder, None
                indexer = self._reader.list_folder(folder, self.exclude, quietly=self.readings > 0)
                pause = max(FOLLOW_SECONDS, indexer.files.seconds / FOLLOW_SHARE)
                if self.indexer and indexer.has_same_files(self.indexer):
                    continue
                self._read_folder(indexer)
            finally:
                self.is_read = True
            if self.library and not self._stop.is_set():
                with suppress(DDPError):  # the page says what is wrong with the model file
                    self.tagger.prepare_library(self.library)

    def _read_folder(self, indexer: Indexer) -> None:
        with self.using_device():
            steps = indexer.run_in_steps(self.library)
            next(steps)  # so that the page never lacks a photograph that is still there
        self.is_read = False
        self.indexer = indexer
        self.readings += 1
        with closing(steps):
            self._repeat(lambda: next(steps, 0))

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

    def select(self, keys: Iterable[bytes]) -> Library:
        is_read = self.is_read
        library = self.library
        rows = [library.row_of.get(key, -1) for key in keys]
        if -1 not in rows:
            return library.select(rows)
        if is_read and self.is_read:
            raise DDPError("That photograph is not in the folder any more.")
        raise BusyError("That photograph has not been read yet.")

    def find_file(self, key: bytes) -> Path:
        """One that still holds the photograph."""
        photo = self.select([key])
        if files := photo.find_unchanged_files(0):
            return files[0]
        raise DDPError(f"{photo.paths[0].name} has changed or moved just now.")

    def run_sidecars(self, choices: Mapping[str, Choice], dry_run: bool) -> None:
        """It writes exactly the tags of the preview, unless they no longer hold."""
        tagger = self.tagger
        library = self.library
        with self._turn:
            run = SidecarRun(library, tagger.state, self.store.path, tagger.score(library), choices, dry_run)
            if self.sidecars:
                run.follow(self.sidecars)
            elif not dry_run:
                raise DDPError("Look at the preview first.")
            self.sidecars = run
            self._run_in_background(partial(run.run, self._stop))
        if not dry_run:
            self.store.note_writing()
