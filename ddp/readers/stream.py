"""Any number of files, folders and PIL images, a batch at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from PIL import Image

from ddp.base.errors import DDPError
from ddp.data.images import as_rgb
from ddp.readers.walk import Walk, is_folder

Picture = str | os.PathLike[str] | Image.Image
Pictures = Picture | Iterable[Picture]
Read = TypeVar("Read")


def several(pictures: Pictures) -> Iterable[Picture]:
    return [pictures] if isinstance(pictures, str | os.PathLike | Image.Image) else pictures


def _each(pictures: Iterable[Picture], walk: Walk) -> Iterator[tuple[str, Path | Image.Image]]:
    for index, picture in enumerate(pictures):
        if isinstance(picture, Image.Image):
            yield getattr(picture, "filename", "") or f"<image {index}>", as_rgb(picture)
        else:
            found = walk.images(path) if is_folder(path := Path(picture)) else iter(())
            # A file or an empty folder stands for itself.
            yield from ((str(file), file) for file in chain([next(found, path)], found))


def read_batches(
    pictures: Iterable[Picture],
    read: Callable[[Path | Image.Image], Read],
    batch_size: int,
    on_error: Callable[[DDPError], None] | None = None,
) -> Iterator[tuple[list[str], list[Read]]]:
    """Names, and what `read` gives for each. An image that cannot be read goes to `on_error`, or else raises."""

    def attempt(picture: Path | Image.Image) -> Read | DDPError:
        if isinstance(picture, Path) and is_folder(picture):
            return DDPError(f"{picture}: the folder holds no images")
        try:
            return read(picture)
        except DDPError as error:
            return error

    walk = Walk()
    waiting = _each(pictures, walk)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        while batch := list(islice(waiting, batch_size)):
            names = []
            results = []
            for (name, _), result in zip(batch, pool.map(attempt, [picture for _, picture in batch]), strict=True):
                if not isinstance(result, DDPError):
                    names.append(name)
                    results.append(result)
                elif on_error:
                    on_error(result)
                else:
                    raise result
            if names:
                yield names, results
    walk.report()
