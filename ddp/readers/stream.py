"""Any number of files, folders and PIL images, a batch at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path
from typing import TypeVar

from PIL import Image

from ddp.base.errors import DDPError, fail
from ddp.base.processors import count_processors
from ddp.data.images import as_rgb
from ddp.readers.walk import Walk, is_folder

Picture = str | os.PathLike[str] | Image.Image
Pictures = Picture | Iterable[Picture]
Read = TypeVar("Read")
Item = TypeVar("Item")

LONG_BATCH = 64  # for images that need no decoding


def as_iterable(pictures: Pictures) -> Iterable[Picture]:
    return [pictures] if isinstance(pictures, str | os.PathLike | Image.Image) else pictures


def _list_pictures(pictures: Iterable[Picture], walk: Walk) -> Iterator[tuple[str, Path | Image.Image]]:
    for index, picture in enumerate(pictures):
        if isinstance(picture, Image.Image):
            yield getattr(picture, "filename", "") or f"<image {index}>", as_rgb(picture)
        else:
            found = walk.images(path) if is_folder(path := Path(picture)) else iter(())
            # A file or an empty folder stands for itself.
            yield from ((str(file), file) for file in chain([next(found, path)], found))


def _start_batches(
    pictures: Iterable[tuple[str, Path | Image.Image]], start: Callable[[Path | Image.Image], Item], batch_size: int
) -> Iterator[list[tuple[str, Item]]]:
    """A batch is full when `batch_size` of its images have gone to threads, or when it is long."""
    batch = []
    in_threads = 0
    for name, picture in pictures:
        result = start(picture)
        batch.append((name, result))
        in_threads += isinstance(result, Future)
        if in_threads == batch_size or len(batch) == max(batch_size, LONG_BATCH):
            yield batch
            batch = []
            in_threads = 0
    yield batch


def read_batches(
    pictures: Iterable[Picture],
    read: Callable[[Path | Image.Image], Read],
    batch_size: int,
    on_error: Callable[[DDPError], None] = fail,
    at_hand: Callable[[Path], Read | None] = lambda path: None,
    ahead: bool = False,
) -> Iterator[tuple[list[str], list[Read]]]:
    """Names, and what `read` gives for each. An image that cannot be read goes to `on_error`, or else raises.

    `at_hand` may give a file's result at once, which costs less than a thread. With `ahead`, the next batch is read
    while this one is used.
    """

    def attempt(picture: Path | Image.Image) -> Read | DDPError:
        if isinstance(picture, Path) and is_folder(picture):
            return DDPError(f"{picture}: the folder holds no images")
        try:
            return read(picture)
        except DDPError as error:
            return DDPError(*error.args)  # without its traceback, which holds the half-decoded image

    def start(picture: Path | Image.Image) -> Read | Future[Read | DDPError]:
        result = at_hand(picture) if isinstance(picture, Path) else None
        return pool.submit(attempt, picture) if result is None else result

    walk = Walk()
    pool = ThreadPoolExecutor(min(count_processors(), 8))
    try:
        batches = _start_batches(_list_pictures(pictures, walk), start, batch_size)
        if ahead:  # each batch comes once the next has been started
            batches = (batch for batch, _ in pairwise(chain(batches, [[]])))
        for batch in batches:
            names = []
            results = []
            for name, started in batch:
                result = started.result() if isinstance(started, Future) else started
                if isinstance(result, DDPError):
                    on_error(result)
                else:
                    names.append(name)
                    results.append(result)
            if names:
                yield names, results
    finally:
        pool.shutdown(cancel_futures=True)
    walk.report()
    for error in walk.unreadable:
        on_error(error)
